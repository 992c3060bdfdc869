"""Readers of delimited text, workbooks, JSON Lines and Parquet."""
