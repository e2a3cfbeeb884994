"""The operations themselves, on plain NumPy or CuPy arrays."""
