"""Each operation's `prepare`: a pure function from a Spec to a Plan."""
