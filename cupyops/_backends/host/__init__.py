"""NumPy's arrays: computed by NumPy, or streamed through a GPU."""
