"""Networks as plain arrays. They score and explain without PyTorch."""
