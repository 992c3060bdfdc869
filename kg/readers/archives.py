"""Zip and tar archives as bundles.

A member is extracted to a numbered temporary file, so no name in an archive determines where
anything is written. Zip members are extracted on demand. A compressed tar can only be read
sequentially, so all its members except media are extracted in one pass.
"""

import io
import lzma
import posixpath
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import IO

from kg.errors import InputError, WriteError
from kg.io.atomic import translate_write_errors
from kg.io.files import File, SourceFile, detect_encoding, get_local_path, get_max_unpacked_size
from kg.io.scratch import create_scratch_directory
from kg.readers.bundles import (
    MEDIA_SUFFIXES,
    Bundle,
    check_limits,
    get_suffix,
    is_system_file,
    normalize_file_name,
)

MAX_UNPACKED_BYTES = 64 * 2**30

_ARCHIVE_NAME = re.compile(
    r"\.(zip|imscc|mbz|tgz|tbz2?|txz|tar( ?\(\d+\))?(\.(gz|bz2|xz))?)$", re.I
)
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError),
    *(NotImplementedError, ValueError),  # an unknown compression method; an invalid name or offset
)
_CORRUPT_ARCHIVE_MESSAGE = (
    "is cut off, damaged or no zip or tar archive ({}). "
    "Export it again, or unpack it and name the directory."
)
_ENCRYPTED_FLAG, _UTF8_NAMES_FLAG = 0x1, 0x800


def is_archive(name: str) -> bool:
    """Return whether the file name `name` has an archive's suffix."""
    return bool(_ARCHIVE_NAME.search(name))


def open_archive(file: File, stack: ExitStack) -> Bundle:
    """Open an archive, without a single top-level directory. It is valid until `stack` closes."""
    path = get_local_path(file)
    archive = _ArchiveReader(file, path.stat().st_size, stack)
    with archive.translate_errors():
        with path.open("rb") as stream:
            is_zip = stream.read(2) == b"PK"  # a Moodle backup may be either
        if is_zip:
            archive.add_zip(stack.enter_context(zipfile.ZipFile(path)))
        else:
            with tarfile.open(path) as tar:
                archive.add_tar(tar)
    bundle = archive.resolve_links()
    directories = list(bundle.split_subdirectories().values())
    if len(directories) == 1 and len(directories[0].files) == len(bundle.files):
        return replace(bundle, name=directories[0].name, files=directories[0].files)
    return bundle


def open_package(file: File, content: bytes, stack: ExitStack) -> Bundle:
    """Open the `content` of a workbook, Word document or slide deck, which is a zip archive."""
    archive = _ArchiveReader(
        file, len(content), stack, "is cut off or damaged ({}). Save it again."
    )
    with archive.translate_errors():
        archive.add_zip(stack.enter_context(zipfile.ZipFile(io.BytesIO(content))))
    return archive.resolve_links()


class _ArchiveReader:
    def __init__(
        self,
        file: File,
        compressed_size: int,
        stack: ExitStack,
        error_template: str = _CORRUPT_ARCHIVE_MESSAGE,
    ) -> None:
        scratch_directory = stack.enter_context(create_scratch_directory())
        self._error_template = error_template
        self._bundle = Bundle(str(file), normalize_file_name(_ARCHIVE_NAME.sub("", file.name)), {})
        self._links: dict[str, str] = {}
        self._temporary_paths = (scratch_directory / str(index) for index in count())
        self._entry_count = self._total_bytes = 0
        self._max_bytes = min(MAX_UNPACKED_BYTES, get_max_unpacked_size(compressed_size))

    def add_zip(self, archive: zipfile.ZipFile) -> None:
        def extract_entry(entry: zipfile.ZipInfo) -> Path:
            with self.translate_errors(), archive.open(entry) as stream:
                return self._extract_stream(b"", stream)

        for entry, name in zip(archive.infolist(), _decode_zip_names(archive), strict=True):
            path = self._register_entry(name, entry.file_size)
            if not path or name.endswith(("/", "\\")):
                continue
            if entry.flag_bits & _ENCRYPTED_FLAG:
                raise InputError(f"{self._bundle.display_path}: has a password. Unpack it first.")
            if stat.S_ISLNK(entry.external_attr >> 16):
                with archive.open(entry) as stream:
                    target = stream.read(4096).decode(errors="replace")
                self._links[path] = posixpath.join(posixpath.dirname(path), target)
            else:
                self._add_file(path, entry.file_size, cache(partial(extract_entry, entry)))

    def add_tar(self, archive: tarfile.TarFile) -> None:
        for entry in archive:
            if not (path := self._register_entry(entry.name, entry.size)):
                continue
            if entry.issym() or entry.islnk():
                base_directory = posixpath.dirname(path) if entry.issym() else ""
                self._links[path] = posixpath.join(
                    base_directory, normalize_file_name(entry.linkname)
                )
            elif entry.isfile() and (stream := archive.extractfile(entry)):
                prefix = stream.read(4096)
                if _is_media(path, prefix):
                    self._add_file(path, entry.size, partial(self._reject_media, path))
                else:
                    self._add_file(
                        path, entry.size, partial(Path, self._extract_stream(prefix, stream))
                    )
        # tarfile treats truncation between members as the end. A complete archive ends in zeros.
        assert archive.fileobj
        if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
            raise EOFError("it ends early")
        if archive.fileobj.read(2**20)[: tarfile.BLOCKSIZE].strip(b"\0"):  # verifies the checksum
            raise tarfile.ReadError("a header is unreadable")

    def resolve_links(self) -> Bundle:
        for path, target in self._links.items():
            if file := self._bundle.files.get(posixpath.normpath(target)):
                self._add_size(file.size)
                self._add_file(path, file.size, file.locate)
            else:
                self._bundle.external_paths.append(path)
        return self._bundle

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except WriteError:
            raise
        except _CORRUPTION_ERRORS as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(":")
            raise InputError(
                f"{self._bundle.display_path}: {self._error_template.format(cause)}"
            ) from error

    def _register_entry(self, name: str, size: int) -> str | None:
        """Count an entry against the limits, and return its path, or None for a system file."""
        path = posixpath.normpath(normalize_file_name(name).replace("\\", "/")).lstrip("/")
        check_limits(self._bundle, path, self._entry_count)
        self._entry_count += 1
        self._add_size(size)
        if path.startswith("../"):
            self._bundle.external_paths.append(path)
        return None if any(map(is_system_file, path.split("/"))) else path

    def _add_size(self, size: int) -> None:
        self._total_bytes += size
        if self._total_bytes > self._max_bytes:
            raise InputError(
                f"{self._bundle.display_path}: unpacks to more than "
                f"{self._max_bytes // 2**20:,} MiB, "
                "the limit for an archive of its size. If you trust it, unpack it first."
            )

    def _add_file(self, path: str, size: int, locate: Callable[[], Path]) -> None:
        self._bundle.files[path] = SourceFile(f"{self._bundle.display_path}/{path}", size, locate)

    def _extract_stream(self, prefix: bytes, stream: IO[bytes]) -> Path:
        temporary_path = next(self._temporary_paths)
        with translate_write_errors(temporary_path), temporary_path.open("wb") as output:
            output.write(prefix)
            shutil.copyfileobj(stream, output)
        return temporary_path

    def _reject_media(self, path: str) -> Path:
        raise InputError(
            f"{self._bundle.display_path}/{path}: is not text. Save it again as UTF-8."
        )


def _is_media(path: str, prefix: bytes) -> bool:
    if suffix := get_suffix(path):
        return suffix in MEDIA_SUFFIXES
    # Moodle names its files by their digests.
    return b"\0" in prefix and not prefix.startswith((b"%PDF", b"\xff\xfe", b"\xfe\xff"))


def _decode_zip_names(archive: zipfile.ZipFile) -> list[str]:
    """Return the entry names. Many programs use their locale's encoding without declaring it."""
    raw_names = {
        entry.filename: entry.filename.encode("cp437", "replace")
        for entry in archive.infolist()
        if not entry.flag_bits & _UTF8_NAMES_FLAG and not entry.filename.isascii()
    }
    encoding = (
        detect_encoding(io.BytesIO(b"\n".join(raw_names.values()))).lower() if raw_names else ""
    )
    if encoding not in ("utf-8", "gb18030"):
        return archive.namelist()
    return [
        raw_names[name].decode(encoding, "replace") if name in raw_names else name
        for name in archive.namelist()
    ]
