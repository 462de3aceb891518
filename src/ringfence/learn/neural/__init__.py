"""Neural and graph models. Only `nets` needs PyTorch, and it is imported when a bank trains."""
