"""Text extraction from a single document or caption file."""
