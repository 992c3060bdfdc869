"""Comparisons with peers on real data. Run each with ``python -m benchmarks.NAME``."""
