"""Temporary directories that a later process removes if their owner was killed.

Each directory has a lock file. The operating system releases a lock when its process exits for any
reason, so a lock that can be acquired marks a stale directory.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from kg.io.files import get_cache_directory

SCRATCH_PREFIX = ".kg-partial-"
_LOCK_SUFFIX = ".lock"


@contextmanager
def create_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a private directory in `parent`, by default the system's temporary directory."""
    parent = parent or _get_temporary_directory()
    parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_directories(parent)
    directory = parent / f"{SCRATCH_PREFIX}{secrets.token_hex(6)}"
    with acquire_lock(directory):
        directory.mkdir(0o700)
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def acquire_lock(path: Path, blocking: bool = True) -> Iterator[None]:
    """Hold an inter-process lock on `path`. Unless `blocking`, raise TimeoutError if it is held."""
    from filelock import FileLock

    lock_path = path.with_name(path.name + _LOCK_SUFFIX)
    with FileLock(lock_path, blocking=blocking):
        try:
            yield
        finally:
            with suppress(OSError):
                lock_path.unlink()


def lock_directory(directory: Path) -> AbstractContextManager[None]:
    """Return the lock that serializes updates of the outputs in `directory`."""
    return acquire_lock(directory / f"{SCRATCH_PREFIX}turn")


def _get_temporary_directory() -> Path:
    """Return the system's temporary directory, or the cache directory if none is writable."""
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError:
        return get_cache_directory()


def _remove_stale_directories(parent: Path) -> None:
    with suppress(PermissionError):  # a directory may be writable but not readable
        for name in os.listdir(parent):  # noqa: PTH208 (a cache may hold many files)
            if name.startswith(SCRATCH_PREFIX) and name.endswith(_LOCK_SUFFIX):
                directory = parent / name.removesuffix(_LOCK_SUFFIX)
                with suppress(OSError), acquire_lock(directory, blocking=False):
                    shutil.rmtree(directory, ignore_errors=True)
