"""The numba back end: a fused, lock-free training kernel."""
