"""Runs the work: a Call on a GPU, NumPy on the host, or host arrays through a GPU in chunks."""
