"""Baseline embedding methods."""
