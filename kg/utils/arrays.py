"""Array type aliases and shared array operations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kg.utils.parallel import get_memory_bound_thread_count, map_in_threads

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]


def compute_offsets(counts: Ints | Bools | list[int]) -> Ints:
    """Return CSR offsets of shape (len(counts) + 1,): the cumulative sum of `counts`, from 0."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def enumerate_within_groups(keys: Ints) -> Ints:
    """Return each item's index within its run of equal `keys`."""
    index = np.arange(len(keys))
    starts_run = np.diff(keys, prepend=keys[:1] - 1) != 0
    return index - np.maximum.accumulate(np.where(starts_run, index, 0))


def compute_row_norms(vectors: Floats) -> Floats:
    """Return the L2 norm of each row."""
    norms: Floats = np.sqrt(np.vecdot(vectors, vectors))
    return norms


def normalize_rows(vectors: Floats) -> Floats:
    """Scale each row to unit L2 norm. A zero row stays zero."""
    normalized: Floats = vectors / np.maximum(compute_row_norms(vectors), 1e-12)[..., None]
    return normalized


def standardize_values(values: Floats) -> Floats:
    """Return the z-scores of `values`: all zero if the values are equal."""
    return (values - values.mean()) / max(float(values.std()), 1e-6)


def map_in_blocks(compute: Callable[[Ints], Floats], rows: Ints, block_size: int) -> Floats:
    """Apply `compute` to blocks of `block_size` rows in threads, and concatenate the results.

    The first block runs alone, so `compute` may lazily initialize state that the others share.
    """
    blocks = [rows[start : start + block_size] for start in range(0, len(rows), block_size)]
    if not blocks:
        return np.zeros(0, np.float32)
    return np.concatenate(
        [compute(blocks[0]), *map_in_threads(compute, blocks[1:], get_memory_bound_thread_count())]
    )
