"""The hooks into CuPy, and CuPy's rules for the calls that they take."""
