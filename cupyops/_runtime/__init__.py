"""The cache of plans, compiling, launching, and the lifetime of memory on a GPU."""
