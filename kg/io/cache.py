"""A disk cache of typed arrays, in SQLite."""

import hashlib
import os
import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import lru_cache
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kg.io.files import get_cache_directory

type _Entry = tuple[bytes, bytes]  # the layout, such as b"<f4 2 384", and the data in C order

_SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, layout, vector, checksum)"
_REPLACE = "REPLACE INTO vectors VALUES (?, ?, ?, ?)"
_KEYS_PER_QUERY = 900  # between two queries, another process can write
_ENVIRONMENT_ERROR_CODES = (  # errors that do not indicate a corrupt file
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_FULL),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_TOOBIG),
)


class ArrayCache:
    """Maps strings to numeric arrays, with their dtype and shape. Processes can share it.

    Each `kind` and `settings` has its own file. A failure to read or write is a cache miss.
    """

    def __init__(self, kind: str, settings: str) -> None:
        digest = _hash_key(_SCHEMA + settings).hex()[:24]
        self.path = get_cache_directory() / f"{kind}-{digest}.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, NDArray[Any]]:
        """Return the read-only array of each of `keys` that has a valid entry."""
        keys_by_digest = {_hash_key(key): key for key in keys}
        entries: dict[bytes, _Entry] = {}
        self._run_transaction(
            lambda database: entries.update(_read_entries(database, keys_by_digest))
        )
        return {
            keys_by_digest[digest]: np.ndarray(*_parse_layout(layout), data)
            for digest, (layout, data) in entries.items()
        }

    def put(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Store `arrays` atomically: all of them or, if the process is killed, none."""
        entries = {
            _hash_key(key): (_format_layout(array.shape, array.dtype), array.tobytes())
            for key, array in arrays.items()
        }
        rows = [(key, *entry, _compute_checksum(key, *entry)) for key, entry in entries.items()]

        def write_rows(database: sqlite3.Connection) -> None:
            database.executemany(_REPLACE, rows)
            # A corrupt index can hide an entry without an error, however often it is written.
            if dict(_read_entries(database, entries)) != entries:
                database.execute("REINDEX")
                database.executemany(_REPLACE, rows)

        self._run_transaction(write_rows)

    def _run_transaction(self, operation: Callable[[sqlite3.Connection], object]) -> None:
        """Run `operation`; if the file is corrupt, delete it and retry once.

        A new connection takes 0.1 ms, and opens the new file if another process has replaced it.
        """
        for _ in range(2):
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                    database.execute(_SCHEMA)
                    operation(database)
                return
            except OSError:
                return
            except (sqlite3.Error, UnicodeDecodeError) as error:
                code = getattr(error, "sqlite_errorcode", 0)
                if code % 256 in _ENVIRONMENT_ERROR_CODES or not os.access(self.path, os.W_OK):
                    return
                if code != sqlite3.SQLITE_READONLY_DBMOVED:  # otherwise it is already replaced
                    with suppress(OSError):
                        self.path.unlink()


def _read_entries(
    database: sqlite3.Connection, keys: Collection[bytes]
) -> Iterator[tuple[bytes, _Entry]]:
    """Yield the entries of `keys` whose checksum matches."""
    for batch in batched(keys, _KEYS_PER_QUERY):
        placeholders = ",".join("?" * len(batch))
        query = f"SELECT key, layout, vector, checksum FROM vectors WHERE key IN ({placeholders})"
        for key, layout, data, checksum in database.execute(query, batch):
            is_well_formed = key in keys and type(layout) is type(data) is bytes
            if is_well_formed and checksum == _compute_checksum(key, layout, data):
                yield key, (layout, data)


@lru_cache
def _format_layout(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    return " ".join([dtype.str, *map(str, shape)]).encode()


@lru_cache
def _parse_layout(layout: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    dtype_name, *shape = layout.decode().split()
    if (dtype := np.dtype(dtype_name)).hasobject:  # its bytes would be read as pointers
        raise TypeError(f"A cached array must have a numeric dtype, got {dtype}.")
    return tuple(map(int, shape)), dtype


def _hash_key(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


def _compute_checksum(key: bytes, layout: bytes, data: bytes) -> int:
    """Compute a CRC that includes `key`, since a corrupt index can return another key's row."""
    return zlib.crc32(data, zlib.crc32(key + layout))
