"""Learning a scorecard: bins from summed counts, and a logistic regression on their evidence."""
