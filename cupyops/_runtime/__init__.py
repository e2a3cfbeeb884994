"""The way in for every call: its cache and admission, the launch, and memory's lifetime."""
