"""Runs a loop as one kernel: traces its body, and has the host write a tape. It imports CuPy."""
