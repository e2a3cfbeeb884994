"""Each array library's arrays, operators and hooks. One is imported once its object is seen."""
