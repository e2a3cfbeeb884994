"""The few lines of CUDA that put an expression under a traversal."""
