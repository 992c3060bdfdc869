"""Reading of input files: decompression, size limits and decoding."""

import bz2
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from platformdirs import user_cache_path

from kg.errors import InputError, WriteError

type PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 4 * 2**30
MAX_LINE_BYTES = 64 * 2**20
MAX_RATIO, RATIO_CHECK_MIN_BYTES = 200, 256 * 2**20  # text compresses about 5:1, and XML 20:1
PREFIX_BYTES = 2**18
_BLOCK_BYTES = 2**20
_DECOMPRESSORS: list[tuple[re.Pattern[bytes], Callable[..., Any]]] = [
    (re.compile(b"\x1f\x8b"), gzip.open),
    (re.compile(b"BZh[1-9]1AY&SY"), bz2.open),
]
_COMMON_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
# chardet mistakes a few accents for these, so they need a minimum of non-ASCII bytes.
_RARE_ENCODINGS = (
    *("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "cp949", "big5hkscs", "euc_jis_2004", "koi8-r", "mac-roman"),
)
_SAMPLE_LINE_COUNT, _MIN_NON_ASCII_BYTES, _MIN_NON_ASCII_SHARE = 500, 24, 0.02


@dataclass(frozen=True)
class SourceFile:
    """A file in a directory or an archive, with the path that messages show for it."""

    display_path: str
    size: int
    locate: Callable[[], Path]  # returns the local path, extracting the file if necessary

    def __str__(self) -> str:
        return self.display_path

    @property
    def name(self) -> str:
        """The last component of `display_path`."""
        return self.display_path.rpartition("/")[2]


type File = Path | SourceFile


def get_local_path(file: File) -> Path:
    """Return a path at which `file` can be opened."""
    return file.locate() if isinstance(file, SourceFile) else file


@contextmanager
def open_bytes(path: File) -> Iterator[IO[bytes]]:
    """Open a binary stream, decompressed if the content is gzip or bzip2, whatever the suffix."""
    with translate_read_errors(path), get_local_path(path).open("rb") as raw:
        prefix = raw.peek()
        decompress = next(
            (opener for signature, opener in _DECOMPRESSORS if signature.match(prefix)), nullcontext
        )
        with decompress(raw) as stream:
            yield stream


@contextmanager
def translate_read_errors(path: File) -> Iterator[None]:
    """Raise a failure to open, read or decompress `path` as an InputError that names it."""
    try:
        yield
    except WriteError:  # raised by extraction
        raise
    except (EOFError, OSError, zlib.error) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from error
        raise InputError(
            f"{path}: the packed data is cut off or damaged. Copy or export the file again."
        ) from error


def get_max_unpacked_size(compressed_size: int) -> int:
    """Return the limit on the decompressed size of `compressed_size` bytes."""
    return max(RATIO_CHECK_MIN_BYTES, MAX_RATIO * compressed_size)


def read_bytes(path: File) -> bytes:
    """Return the decompressed content. Raises InputError if it exceeds the size limit."""
    content = io.BytesIO()
    with open_bytes(path) as stream:
        compressed_size = os.fstat(stream.fileno()).st_size
        max_size = min(MAX_FILE_BYTES, get_max_unpacked_size(compressed_size))
        while block := stream.read(_BLOCK_BYTES):
            content.write(block)
            if max(compressed_size, content.tell()) > max_size:
                raise InputError(
                    f"{path}: holds more than {max_size // 2**20:,} MiB, the limit for a file "
                    "of its size. Decompress it first, or build from a part of it."
                )
    return content.getvalue()


def detect_encoding(stream: IO[bytes]) -> str:
    """Return the likeliest text encoding of `stream`, from its first non-ASCII lines."""
    import chardet

    # ASCII lines are no evidence of the encoding, and would outweigh the other lines.
    blocks = iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES), b"")
    first_block = next(blocks, b"")
    lines = (
        line
        for block in chain([first_block], blocks)
        if not block.isascii()
        for line in block.splitlines(keepends=True)
        if not line.isascii()
    )
    sample = b"".join(islice(lines, _SAMPLE_LINE_COUNT))
    non_ascii_count = len(sample.translate(None, bytes(range(128))))
    has_enough_evidence = non_ascii_count >= max(
        _MIN_NON_ASCII_BYTES, _MIN_NON_ASCII_SHARE * len(sample)
    )
    candidates = _COMMON_ENCODINGS + _RARE_ENCODINGS * has_enough_evidence
    sample = sample or first_block[:256]  # UTF-16 without a byte order mark can pass as ASCII
    result = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=candidates)
    return result["encoding"] or "utf-8"


def read_text(path: File) -> str:
    """Return the decoded content, with universal newlines."""
    content = read_bytes(path)
    return decode_bytes(path, content, detect_encoding(io.BytesIO(content)))


def decode_bytes(path: File, content: bytes, encoding: str, newline: str | None = None) -> str:
    """Decode the `content` of `path`. `newline` is that of `open`."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding, newline=newline).read()
    except UnicodeDecodeError as error:
        raise _create_decoding_error(path, 1, error) from error


def read_prefix(path: File) -> tuple[str, str]:
    """Return the text of the first `PREFIX_BYTES` bytes, and its encoding."""
    with open_bytes(path) as stream:
        prefix = stream.read(PREFIX_BYTES)
    encoding = detect_encoding(io.BytesIO(prefix))
    return io.TextIOWrapper(io.BytesIO(prefix), encoding, "replace").read(), encoding


def read_lines(path: File, encoding: str = "utf-8-sig", errors: str = "strict") -> Iterator[str]:
    """Yield the lines of a file of any size. Raises InputError for an overlong line."""
    row = 1
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding, errors) as text:
        try:
            while line := text.readline(MAX_LINE_BYTES):
                if len(line) == MAX_LINE_BYTES:
                    raise InputError(
                        f"{path}, row {row}: is longer than {MAX_LINE_BYTES // 2**20} MiB. "
                        "Write each record on a line of its own."
                    )
                yield line
                row += 1
        except UnicodeDecodeError as error:
            raise _create_decoding_error(path, row, error) from error


def _create_decoding_error(path: File, first_row: int, error: UnicodeDecodeError) -> InputError:
    row = first_row + error.object.count(b"\n", 0, error.start)
    return InputError(
        f"{path}, row {row}: not valid {error.encoding} text, so the file is cut off or "
        "mixes encodings. Save it again as UTF-8."
    )


def get_cache_directory() -> Path:
    """Return ``KG_CACHE_DIR``, or by default the user's cache directory."""
    return Path(os.environ.get("KG_CACHE_DIR") or user_cache_path("mooc-kg"))
