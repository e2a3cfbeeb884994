"""The command line: its commands, the profiler and the benchmark."""
