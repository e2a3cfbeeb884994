"""The operations as operators of PyTorch and JAX. Each is imported once its array is seen."""
