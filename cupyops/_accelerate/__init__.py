"""accelerate()'s switch and report, and the rules that every library's hooks share."""
