"""The entries of a table of contents, and the lookup of the files that they name."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from natsort import natsorted, ns

from kg.errors import InputError
from kg.io.files import read_prefix
from kg.readers.bundles import MAX_DEPTH, Bundle, normalize_file_name
from kg.readers.courses.directory.file_rules import SOURCE_SUFFIXES, classify_type
from kg.readers.documents.markup import read_bounded_text

MAX_ENTRIES = 1_000_000
# With fewer characters, a section's index only introduces the other pages.
MIN_INDEX_LENGTH = 200

_URL = re.compile(r"[a-z][a-z\d+.-]*:|//|#", re.I)
_INDEX_PAGES = [f"{stem}{suffix}" for stem in ("index", "readme") for suffix in SOURCE_SUFFIXES]


class ConfigurationError(Exception):
    """A configuration file cannot be parsed. The message gives the cause."""


@dataclass
class Entry:
    """A node of a table of contents: a page, a group of entries, or both."""

    title: str = ""
    path: str | None = None  # may name a file that is missing from the bundle
    children: list[Entry] = field(default_factory=list)
    min_length: int = 0  # a page with fewer characters of text is only navigation
    is_explicit: bool = True  # False if a glob or a directory listing produced the entry


@dataclass
class Contents:
    """A table of contents, which governs the files below the directory `root`."""

    origin: str  # completes "order from ..."
    root: str
    entries: list[Entry]

    def compute_scope(self) -> str:
        """Return the deepest directory that holds `root` and most of the listed files."""
        paths = [entry.path for entry in walk_entries(self.entries) if entry.path]
        scope = self.root
        while 2 * sum(is_below(path, scope) for path in paths) < len(paths):
            scope = posixpath.dirname(scope)
        return scope


def walk_entries(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield `entries` and their descendants in pre-order."""
    for entry in entries:
        yield entry
        yield from walk_entries(entry.children)


def sort_paths(paths: Iterable[str]) -> list[str]:
    """Sort `paths` naturally, component by component: ``2`` precedes ``10``."""
    return natsorted(
        paths, key=lambda path: re.sub(r"[_ -]+", " ", path.casefold()).split("/"), alg=ns.INT
    )


def join_path(directory: str, target: str) -> str:
    """Return the normalized path of `target` below `directory`. The bundle's root is ``""``."""
    path = posixpath.normpath(posixpath.join(directory, target.replace("\\", "/").lstrip("/")))
    return "" if path == "." else path


def is_below(path: str, directory: str) -> bool:
    """Return whether `path` is `directory` or lies below it."""
    return not directory or f"{path}/".startswith(f"{directory}/")


def as_list(value: object) -> list[Any]:
    """Return a configuration value as a list: an empty value has no items, a scalar has one."""
    return value if isinstance(value, list) else [value] if value else []


def get_value(mapping: object, *keys: str) -> Any:
    """Return the value at the nested `keys` of a configuration, or None."""
    for key in keys:
        mapping = mapping.get(key) if isinstance(mapping, dict) else None
    return mapping


def get_string(mapping: object, *alternative_keys: str) -> str:
    """Return the first non-empty string at any of `alternative_keys`, or ``""``."""
    values = (get_value(mapping, key) for key in alternative_keys)
    return next((value for value in values if value and isinstance(value, str)), "")


def parse_yaml(text: str) -> Any:
    """Parse YAML into strings, lists and dicts. Tags such as ``!!python/name:`` are ignored."""
    import yaml

    try:
        return next(yaml.load_all(text.expandtabs(2), yaml.BaseLoader), None)
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigurationError(" ".join(str(error).split())[:160]) from error


class Site:
    """Read-only access to the files of a bundle, by the names that generators use for them."""

    def __init__(self, bundle: Bundle, lecture_paths: Iterable[str]) -> None:
        self.bundle = bundle
        self.lecture_paths = set(lecture_paths)  # the files that pass the default rules
        self._paths = {path.casefold(): path for path in bundle.files}
        self._documents = sorted(path for path in bundle.files if not classify_type(path))
        self._entry_count = 0

    def read_text(self, path: str) -> str:
        """Return the text of the file at `path`."""
        return read_bounded_text(self.bundle.files[path])

    def read_opening(self, path: str) -> str:
        """Return the start of the file at `path`, with undecodable bytes replaced."""
        return read_prefix(self.bundle.files[path])[0]

    def load_yaml(self, path: str) -> Any:
        """Return the parsed content of the YAML file at `path`."""
        return parse_yaml(self.read_text(path))

    def count_entries(self, depth: int, count: int = 1) -> None:
        """Enforce the limits on entries, which YAML aliases and globs can multiply."""
        self._entry_count += count
        if depth > MAX_DEPTH or self._entry_count > MAX_ENTRIES:
            raise InputError(
                f"{self.bundle.display_path}: has a table of contents with more than "
                f"{MAX_DEPTH} levels or {MAX_ENTRIES:,} entries. Shorten it, or exclude its file."
            )

    def find_file(self, directory: str, *names: str) -> str | None:
        """Return the path of the first of `names` that exists in `directory`, in any case."""
        for name in names:
            path = normalize_file_name(join_path(directory, name))
            if match := path if path in self.bundle.files else self._paths.get(path.casefold()):
                return match
        return None

    def find_page(self, directory: str, target: str) -> str | None:
        """Return the source file of the link `target`, which may lack a suffix or be rendered."""
        for name in dict.fromkeys((target, unquote(re.split(r"[#?]", target)[0]))):
            stem = re.sub(r"\.(html?|md)$", "", name).rstrip("/")
            sources = [stem + suffix for suffix in SOURCE_SUFFIXES]
            names = [*sources, name] if name.endswith(".html") else [name, *sources]
            names.append(f"{stem}.en.md")  # multilingual MkDocs
            index_pages = (f"{stem}/{page}" for page in _INDEX_PAGES)
            if path := self.find_file(directory, *names, *index_pages):
                return path
        return None

    def resolve_entry(self, directory: str, target: str, title: str = "") -> Entry:
        """Return the entry for `target`. It has no path if `target` is empty or a URL."""
        if not (target := target.strip()) or _URL.match(target):
            return Entry(title)
        return Entry(title, self.find_page(directory, target) or join_path(directory, target))

    def list_documents(self, directory: str) -> list[str]:
        """Return the paths of all documents below `directory`."""
        if not directory:
            return self._documents
        start, end = (bisect_left(self._documents, directory + mark) for mark in "/0")
        return self._documents[start:end]

    def expand_glob(self, directory: str, pattern: str) -> list[Entry]:
        """Return entries for the source files that match `pattern`, with or without suffix."""
        pattern = join_path(directory, pattern)
        paths = self.list_documents(posixpath.dirname(re.split(r"[*?\[]", pattern)[0]))
        self.count_entries(0, len(paths))
        patterns = {pattern, pattern.replace("**/", "")}
        return [
            Entry(path=path, is_explicit=False)
            for path in sort_paths(paths)
            if path.lower().endswith(SOURCE_SUFFIXES)
            and ("**" in pattern or path.count("/") == pattern.count("/"))
            and any(
                fnmatchcase(name, variant)
                for name in (path, posixpath.splitext(path)[0])
                for variant in patterns
            )
        ]
