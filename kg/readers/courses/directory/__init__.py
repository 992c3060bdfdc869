"""The reader of document directories: file selection, versions and tables of contents."""
