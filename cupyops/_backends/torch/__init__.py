"""cupyops' functions as PyTorch's operators, with their gradients and batching."""
