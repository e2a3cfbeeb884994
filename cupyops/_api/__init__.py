"""The public functions: arguments, documentation, and the choice of where to run."""
