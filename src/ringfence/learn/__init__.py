"""Each learning algorithm, beside the queries that it asks."""
