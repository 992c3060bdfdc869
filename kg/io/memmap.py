"""Memory-mapped arrays, which may be larger than memory."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kg.utils.arrays import Floats

_BLOCK_BYTES = 2**23


def write_temporary_memmap(blocks: Iterable[Floats], dim: int, directory: Path) -> Floats:
    """Return `blocks` as a read-only float32 array of shape (rows, dim).

    It is mapped from an unlinked file in `directory`, which is freed with the array.
    """
    with tempfile.TemporaryFile(dir=directory) as file:
        # On a full disk, a write through the mapping would raise SIGBUS.
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float32).data)
        file.flush()
        return np.memmap(file, np.float32, "r").reshape(-1, dim)


def iterate_row_blocks(
    array: NDArray[Any], block_size: int = 0
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield the slice and rows of each block. A mapped array keeps only that block resident."""
    block_size = block_size or 1 + _BLOCK_BYTES // max(1, array[:1].nbytes)
    for start in range(0, len(array), block_size):
        rows = slice(start, min(start + block_size, len(array)))
        yield rows, array[rows]
        _release_pages(array)


def _release_pages(array: NDArray[Any]) -> None:
    if isinstance(array, np.memmap) and array.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        owner.madvise(mmap.MADV_DONTNEED)
