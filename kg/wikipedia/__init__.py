"""Enrichment of concepts from Wikipedia or another MediaWiki site."""
