"""PyTorch's tensors, the operators in torch.ops.cupyops, and the hooks into its kernels."""
