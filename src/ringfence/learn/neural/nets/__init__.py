"""The networks in PyTorch, for training. Tensors are (n_rows, n_members, width)."""
