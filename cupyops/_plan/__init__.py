"""Pure planning, with no CuPy: layouts and device facts in, a frozen plan out."""
