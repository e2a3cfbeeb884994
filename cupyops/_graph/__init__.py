"""What a kernel computes for each element: a graph of the operations in one table."""
