"""Runs a whole loop of small steps as one kernel. It imports CuPy."""
