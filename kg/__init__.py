"""Data: catalogues, graphs and embedding tables. Nothing here needs torch."""

__version__ = "0.5.0"
