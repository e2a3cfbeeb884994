"""accelerate(): its switch, the hooks into each library, and the rules of their calls."""
