"""Quality benchmarks."""
