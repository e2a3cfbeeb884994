"""Plans traversals/boxes.cuh, for operands that no one tile suits."""
