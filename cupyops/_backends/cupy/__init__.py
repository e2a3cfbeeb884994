"""CuPy's arrays, and the hooks into its copies and powers."""
