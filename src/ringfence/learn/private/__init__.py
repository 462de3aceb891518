"""Learners for noisy sums, which ask only for a few clipped numbers at a time."""
