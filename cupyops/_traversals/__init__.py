"""Pure planning, with no CuPy: layouts and a GPU's policy in, a launch out."""
