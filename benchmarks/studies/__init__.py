"""Reproductions of the papers' studies."""
