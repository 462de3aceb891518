"""Gradient-boosted trees from exact sums."""
