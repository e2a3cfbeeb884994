"""Reads Python: what its syntax tells, and where a function that is loaded was written."""
