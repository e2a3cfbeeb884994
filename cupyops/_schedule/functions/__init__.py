"""The graphs of cupyops' own functions, each from a Spec to a Plan."""
