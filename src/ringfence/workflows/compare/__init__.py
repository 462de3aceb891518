"""`compare`: five models under five strategies for rare positives, on one table."""
