"""CuPy's arrays, and the hooks into its ufuncs, operators and joins."""
