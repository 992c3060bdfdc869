"""File access: atomic writes, HDF5, checksums and the array cache."""
