"""What a call computes: the table of functions, and graphs of interned nodes."""
