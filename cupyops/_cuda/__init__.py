"""The only code that compiles and launches kernels."""
