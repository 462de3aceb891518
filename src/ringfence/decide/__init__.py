"""The four rule engines, and the one decision that joins them with a model."""
