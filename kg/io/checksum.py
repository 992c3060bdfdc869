"""A checksum of an entire HDF5 file, appended to it as a trailer.

HDF5's own checksums omit strings and most metadata, and corruption there can hang or crash the
library. The trailer is verified before the library reads a byte. HDF5 ignores bytes past its
end-of-file address, and truncates them when it opens a file for writing: an edited file has no
checksum rather than a wrong one. Until that handle is flushed or closed, the stale trailer remains,
and a flag in the superblock indicates it.
"""

import os
from pathlib import Path
from typing import IO, Literal

import xxhash

_TRAILER_MAGIC = b"kg-xxh3\n"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_TRAILER_BYTES = 8 + len(_TRAILER_MAGIC)


def append_checksum(path: Path) -> None:
    """Append the checksum trailer to `path`, and flush the file to disk."""
    with path.open("rb+") as file:
        file.write(_compute_trailer(file, path.stat().st_size))
        file.flush()
        os.fsync(file.fileno())


def verify_checksum(path: Path) -> Literal["valid", "invalid", "absent"]:
    """Return whether the checksum of `path` matches, mismatches, or is absent."""
    if is_open_for_writing(path):
        return "absent"
    with path.open("rb") as file:
        size = file.seek(max(0, file.seek(0, os.SEEK_END) - _TRAILER_BYTES))
        trailer = file.read()
        if not trailer.endswith(_TRAILER_MAGIC):
            end_address = _read_end_address(file)
            is_truncated, had_trailer = end_address > size + len(trailer), end_address == size
            return "invalid" if is_truncated or had_trailer else "absent"
        return "valid" if trailer == _compute_trailer(file, size) else "invalid"


def is_open_for_writing(path: Path) -> bool:
    """Return whether the superblock has the write-access flag, which HDF5 clears on close."""
    with path.open("rb") as file:
        superblock = file.read(24)
    flag_offset = 20 if superblock[8:9] == b"\0" else 11  # by the superblock's version
    return superblock.startswith(HDF5_SIGNATURE) and superblock[flag_offset:][:1] == b"\1"


def _read_end_address(file: IO[bytes]) -> int:
    file.seek(0)
    superblock = file.read(48)
    offset = 40 if superblock[8:9] == b"\0" else 28  # by the superblock's version
    return int.from_bytes(superblock[offset : offset + 8], "little")


def _compute_trailer(file: IO[bytes], size: int) -> bytes:
    digest = xxhash.xxh3_64()
    file.seek(0)
    for start in range(0, size, 2**18):
        digest.update(file.read(min(2**18, size - start)))
    return digest.digest() + _TRAILER_MAGIC
