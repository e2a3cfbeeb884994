"""JAX primitives, which run the kernels on XLA's own stream and buffers."""
