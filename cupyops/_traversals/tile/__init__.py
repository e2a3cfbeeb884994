"""Plans the tile variant. docs/internals.md works through one tile, and defines the terms."""
