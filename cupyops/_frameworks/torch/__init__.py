"""torch.ops.cupyops: operators with shape functions, derivatives and batching rules."""
