"""Timestamp parsing for all readers."""
