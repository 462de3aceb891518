"""A points scorecard: its bins and points, and its export as CSV and SQL."""
