"""A read-only view of the files in a directory or an archive."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from kg.errors import InputError
from kg.io.files import SourceFile
from kg.utils.text import normalize_name, replace_invalid_characters

MAX_FILES = 500_000
MAX_DEPTH = 64
MAX_PATH_LENGTH = 2000
MAX_READ_RATIO, READ_LIMIT_MIN_BYTES = 20, 128 * 2**20


def parse_word_set(text: str) -> frozenset[str]:
    """Return the set of the whitespace-separated words in `text`."""
    return frozenset(text.split())


RECORDING_SUFFIXES = parse_word_set(
    ".mp4 .m4v .mov .mkv .webm .avi .wmv .flv .mpg .mpeg .ogv .mp3 .m4a .wav .ogg .flac"
)
MEDIA_SUFFIXES = RECORDING_SUFFIXES | parse_word_set(
    ".png .jpg .jpeg .gif .svg .webp .bmp .tif .tiff .ico"
)
_SYSTEM_NAMES = ("__macosx", "__pycache__", "node_modules", "thumbs.db", "desktop.ini")


@dataclass(frozen=True)
class Bundle:
    """Files by their paths inside a source. No other file can be reached through it."""

    display_path: str  # the source's path, for messages
    name: str  # the default course title
    files: dict[str, SourceFile]
    external_paths: list[str] = field(default_factory=list)  # links and paths to outside it

    def get_file(self, path: str) -> SourceFile | None:
        """Return the file at `path`, ignoring case and Unicode form, which copying may change."""
        path = posixpath.normpath(path.replace("\\", "/"))
        return self.files.get(path) or self._files_by_key.get(_normalize_path(path))

    @cached_property
    def _files_by_key(self) -> dict[str, SourceFile]:
        return {_normalize_path(path): file for path, file in self.files.items()}

    def split_subdirectories(self) -> dict[str, Bundle]:
        """Return a bundle for each top-level directory, by name."""
        directories: dict[str, Bundle] = {}
        for path, file in self.files.items():
            directory_name, _, subpath = path.partition("/")
            if subpath:
                if directory_name not in directories:
                    directories[directory_name] = Bundle(
                        f"{self.display_path}/{directory_name}", directory_name, {}
                    )
                directories[directory_name].files[subpath] = file
        return directories

    def select_files(self, paths: Iterable[str]) -> Bundle:
        """Return the bundle restricted to `paths`."""
        return replace(self, files={path: self.files[path] for path in paths})


def limit_read_volume(bundle: Bundle) -> Bundle:
    """Limit the total bytes read from `bundle`, as repeated references can multiply a file."""
    total_size = sum(file.size for file in bundle.files.values())
    remaining_bytes = max(READ_LIMIT_MIN_BYTES, MAX_READ_RATIO * total_size)

    def locate(file: SourceFile) -> Path:
        nonlocal remaining_bytes
        if (remaining_bytes := remaining_bytes - file.size) < 0:
            raise InputError(
                f"{bundle.display_path}: points to its files so often that they come to more than "
                f"{MAX_READ_RATIO} times its size. Export it again."
            )
        return file.locate()

    files = {
        path: replace(file, locate=partial(locate, file)) for path, file in bundle.files.items()
    }
    return replace(bundle, files=files)


def open_directory(directory: Path) -> Bundle:
    """Bundle all files under `directory`. Symbolic links that lead outside it are not followed."""
    root = directory.resolve()
    bundle = Bundle(str(directory), normalize_file_name(root.name), {})

    def raise_walk_error(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}. Make it readable, or move it.")

    for parent, directories, names in os.walk(root, onerror=raise_walk_error):
        directories[:] = sorted(name for name in directories if not is_system_file(name))
        for name in (*directories, *sorted(name for name in names if not is_system_file(name))):
            path = Path(parent, name)
            relative_path = normalize_file_name(path.relative_to(root).as_posix())
            check_limits(bundle, relative_path, len(bundle.files))
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                bundle.external_paths.append(relative_path)
            elif path.is_file():
                bundle.files[relative_path] = create_source_file(
                    path, f"{directory}/{relative_path}"
                )
    return bundle


def create_source_file(path: Path, display_path: str) -> SourceFile:
    """Wrap the file at `path`, which messages call `display_path`."""
    return SourceFile(display_path, path.stat().st_size, partial(Path, path))


def check_limits(bundle: Bundle, path: str, file_count: int) -> None:
    """Raise `InputError` if `file_count`, or the depth or length of `path`, exceeds its limit."""
    if file_count >= MAX_FILES:
        raise InputError(
            f"{bundle.display_path}: holds more than {MAX_FILES:,} files. Build from a part of it."
        )
    if path.count("/") > MAX_DEPTH:
        raise InputError(
            f"{bundle.display_path}: has directories more than {MAX_DEPTH} deep. "
            "Move the files higher up."
        )
    if len(path) > MAX_PATH_LENGTH:
        raise InputError(
            f"{bundle.display_path}: has a path of more than {MAX_PATH_LENGTH:,} "
            "characters. Shorten it."
        )


def is_system_file(name: str) -> bool:
    """Return whether `name` is that of a hidden or program-generated file or directory."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_NAMES


def normalize_file_name(name: str) -> str:
    """Return `name` in NFC, with undecodable bytes replaced."""
    return unicodedata.normalize("NFC", replace_invalid_characters(name))


def get_suffix(path: str) -> str:
    """Return the last suffix of `path`, in lower case."""
    return posixpath.splitext(path)[1].lower()


def _normalize_path(path: str) -> str:
    return normalize_name(path, collapse_whitespace=False)
