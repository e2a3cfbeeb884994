"""PyTorch's tensors as memory that kernels can use, and the state that bears on that."""
