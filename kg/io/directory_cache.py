"""A disk cache of directories, for libraries that write their own files."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash

from kg.io.files import get_cache_directory
from kg.io.scratch import acquire_lock, create_scratch_directory

_CHECKSUM_FILE = ".checksum"
_MAX_ENTRY_COUNT = 8


def load_cached_directory[T](
    kind: str, key: str, write: Callable[[Path], object], read: Callable[[Path], T]
) -> T:
    """Return `read` of the entry `key`, after `write` has filled it if it is missing or corrupt.

    Concurrent processes write an entry once. Each `kind` keeps its most recently used entries.
    Raises an OSError if the cache directory is not writable.
    """
    parent = get_cache_directory() / kind
    parent.mkdir(parents=True, exist_ok=True)
    directory = parent / key
    with acquire_lock(directory):
        if not _is_intact(directory):
            shutil.rmtree(directory, ignore_errors=True)
            with create_scratch_directory(parent) as scratch:
                (staging := scratch / "entry").mkdir()
                write(staging)
                (staging / _CHECKSUM_FILE).write_bytes(_compute_checksum(staging))
                staging.rename(directory)
        os.utime(directory)
        _evict_entries(parent)
        return read(directory)


def _is_intact(directory: Path) -> bool:
    with suppress(OSError):
        return (directory / _CHECKSUM_FILE).read_bytes() == _compute_checksum(directory)
    return False


def _compute_checksum(directory: Path) -> bytes:
    """Hash the names and contents of all files but hidden ones, which include lock files."""
    digest = xxhash.xxh3_128()
    for path in sorted(directory.rglob("[!.]*")):
        if path.is_file():
            digest.update(path.name.encode())
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
    return digest.digest()


def _evict_entries(parent: Path) -> None:
    """Remove the least recently used entries. A process that has mapped their files keeps them."""
    with suppress(OSError):  # another process may be evicting too
        entries = [path for path in parent.glob("[!.]*") if path.is_dir()]
        for path in sorted(entries, key=os.path.getmtime)[:-_MAX_ENTRY_COUNT]:
            with acquire_lock(path, blocking=False):
                shutil.rmtree(path)
