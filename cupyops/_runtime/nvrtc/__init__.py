"""What happens between CuPy's cache of kernels and NVRTC, where a kernel is not in that cache."""
