"""JAX's arrays, and primitives that run the kernels on XLA's own stream and buffers."""
