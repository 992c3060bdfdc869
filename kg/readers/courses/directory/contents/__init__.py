"""Readers of the tables of contents of site and book generators. None executes any code."""
