"""Hooks that hand CuPy's and PyTorch's own copies and powers to our kernels."""
