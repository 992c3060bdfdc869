"""A digest of source code, for caches that must be invalidated when the code changes."""

import hashlib
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[1]


def hash_sources(*directories: str) -> str:
    """Hash every module under `directories`, recursively. They are relative to the source root."""
    paths = sorted(path for name in directories for path in (_SOURCE_ROOT / name).rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()
