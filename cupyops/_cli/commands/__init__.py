"""The commands of `cupyops`."""
