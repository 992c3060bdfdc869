"""The concept ontology: its file format, the built-in subjects, and matching by words."""
