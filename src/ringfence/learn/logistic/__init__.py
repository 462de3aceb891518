"""Logistic regression from exact sums, by Newton's method or by FedAvg."""
