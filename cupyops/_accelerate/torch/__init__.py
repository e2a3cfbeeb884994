"""The hooks into PyTorch."""
