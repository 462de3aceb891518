"""What banks declare of their columns, and each bank's mapping onto that."""
