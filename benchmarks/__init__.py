"""Times whole processes on simulated logs: `python -m benchmarks --help`."""
