"""Whole jobs and their reports."""
