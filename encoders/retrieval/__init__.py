"""Retrieval of nodes by their vectors."""
