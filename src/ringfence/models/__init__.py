"""The forms that score and explain, and the model file."""
