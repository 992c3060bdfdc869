"""Unsupervised concept extraction from lecture text, for catalogues without a concept list."""
