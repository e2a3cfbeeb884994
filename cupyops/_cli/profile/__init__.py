"""`run --profile`: GPU time by source line."""
