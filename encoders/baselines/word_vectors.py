"""Word vectors, and a reader for the word2vec and GloVe file formats."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from kg.errors import InputError
from kg.utils.arrays import Floats

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_MAX_DIM = 2**16  # bounds the read that a corrupt header can request


@dataclass(frozen=True)
class WordVectors:
    """A vocabulary that maps each word to its row of `vectors`, float32 of shape (words, dim)."""

    vocabulary: dict[str, int]
    vectors: Floats

    def __contains__(self, word: str) -> bool:
        return word in self.vocabulary


def read_word_vectors(path: Path) -> WordVectors:
    """Read a word2vec or GloVe text file, or a binary word2vec file with the suffix ``.bin``.

    The file may be compressed with gzip, bzip2 or xz. A repeated word keeps its first vector.
    """
    vocabulary: dict[str, int] = {}
    buffer = bytearray()
    try:
        with _OPENERS.get(path.suffix, open)(path, "rb") as file:
            for word_bytes, vector in _parse_entries(file, is_binary=".bin" in path.suffixes):
                if (word := word_bytes.decode(errors="replace")) not in vocabulary:
                    vocabulary[word] = len(vocabulary)
                    buffer += vector.data
        if not vocabulary:
            raise ValueError("it has no entries")
    except (OSError, ValueError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(
            f"{path}: cannot be read as word vectors ({error}). Give a word2vec or GloVe text "
            "file, or a word2vec file that ends in .bin."
        ) from error
    return WordVectors(vocabulary, np.frombuffer(buffer, np.float32).reshape(len(vocabulary), -1))


def _parse_entries(file: BufferedIOBase, is_binary: bool) -> Iterator[tuple[bytes, Floats]]:
    """Yield validated (word, vector) entries. The header ``word_count dim`` is optional in text."""
    first_line = file.readline()
    fields = first_line.split()
    if len(fields) == 2 and all(field.isdigit() for field in fields):
        word_count, dim = map(int, fields)
        entries = _parse_binary(file, dim) if is_binary else _parse_text(file)
    elif is_binary:
        raise ValueError("expected the word count and the dimension in line 1")
    else:
        word_count, dim = None, first_line.rstrip().count(b" ")
        entries = _parse_text(chain([first_line], file))
    if not 0 < dim <= _MAX_DIM:
        raise ValueError(f"expected a dimension from 1 to {_MAX_DIM} in line 1, got {dim}")
    entry_count = 0
    for entry_count, (word, vector) in enumerate(islice(entries, word_count), 1):
        if len(vector) != dim:
            raise ValueError(f"expected {dim} values in entry {entry_count}, got {len(vector)}")
        if not np.isfinite(vector).all():
            raise ValueError(f"entry {entry_count} has a NaN or an infinity")
        yield word, vector
    if word_count not in (None, entry_count):
        raise ValueError(f"expected {word_count} entries, got {entry_count}")


def _parse_text(lines: Iterator[bytes]) -> Iterator[tuple[bytes, Floats]]:
    for line in filter(None, map(bytes.rstrip, lines)):
        word, *values = line.split(b" ")
        yield word, np.array(values, np.float32)


def _parse_binary(file: BufferedIOBase, dim: int) -> Iterator[tuple[bytes, Floats]]:
    while True:
        word = bytearray()
        while (byte := file.read(1)) != b" ":
            if not byte:
                return
            word += byte
        yield bytes(word.lstrip(b"\n")), np.frombuffer(file.read(4 * dim), "<f4")
