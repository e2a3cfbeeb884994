"""NumPy's rules for shapes and dtypes, shared by every place that work runs in."""
