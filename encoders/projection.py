"""Projection of vectors to another dimension."""

import numpy as np

from kg.utils.arrays import Floats

_SAMPLE_SIZE = 20_000


def project_vectors(vectors: Floats, dim: int, rng: np.random.Generator) -> Floats:
    """Project `vectors` to `dim` columns, preserving inner products as far as `dim` allows."""
    input_dim = vectors.shape[1]
    if dim == input_dim:
        return vectors
    if dim < input_dim:
        sample = vectors[:: max(1, len(vectors) // _SAMPLE_SIZE)].astype(np.float64)
        vectors = vectors @ np.linalg.eigh(sample.T @ sample)[1][:, -dim:].astype(np.float32)
    # A random rotation equalizes the variance of the columns, which row-wise Adagrad assumes.
    rotation = np.linalg.qr(rng.standard_normal((dim, vectors.shape[1])))[0]
    return vectors @ rotation.T.astype(np.float32)
