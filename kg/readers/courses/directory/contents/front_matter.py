"""The order that pages give themselves in front matter: Jekyll, Hugo and their relatives."""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from kg.readers.bundles import get_suffix
from kg.readers.courses.directory.contents.site import (
    MIN_INDEX_LENGTH,
    ConfigurationError,
    Contents,
    Entry,
    Site,
    as_list,
    get_string,
    get_value,
    is_below,
    join_path,
    sort_paths,
    walk_entries,
)
from kg.readers.courses.directory.file_rules import is_index_page
from kg.readers.courses.directory.versions import format_title, parse_version
from kg.readers.courses.outline import MIN_PAGE_LENGTH
from kg.readers.documents.formats import HTML_SUFFIXES, MARKDOWN_SUFFIXES
from kg.readers.documents.front_matter import split_front_matter
from kg.readers.selection import PatternList

_ORDER_KEYS = ("nav_order", "sidebar_position", "weight", "order", "position")
_SITE_PAGES = re.compile(r"(index|about|contact|archives?|tags|categories|search)\.\w+", re.I)


@dataclass
class _Node:
    entry: Entry
    name: str
    metadata: object


class DirectoryOrder:
    """Builds entries from a directory tree, sorted by front matter and else by name."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.used_keys: set[str] = set()

    def describe_origin(self) -> str:
        """Return what has decided the order so far."""
        keys = ", ".join(sorted(self.used_keys))
        return f"front matter ({keys})" if keys else "file names"

    def list_directory(self, directory: str) -> list[Entry]:
        """Return entries for the pages below `directory`, without ``_`` partials."""
        paths = [
            path
            for path in self._site.list_documents(directory)
            if path.lower().endswith((*MARKDOWN_SUFFIXES, ".ipynb"))
            and not re.search(r"(^|/)_(?!index\.)", path.removeprefix(directory))
        ]
        self._site.count_entries(0, len(paths))
        return self.build_entries(directory, paths)

    def build_entries(self, directory: str, paths: Iterable[str]) -> list[Entry]:
        """Return entries for `paths`, which lie below `directory`. An index page comes first."""
        nodes = self._build_nodes(directory, paths)
        return [node.entry for node in nodes]

    def _build_nodes(self, directory: str, paths: Iterable[str]) -> list[_Node]:
        groups: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            groups[path.removeprefix(directory).lstrip("/").split("/")[0]].append(path)
        index_nodes, nodes = list[_Node](), list[_Node]()
        for name in sort_paths(groups):
            path = posixpath.join(directory, name)
            if groups[name] == [path]:
                entry = Entry(path=path, is_explicit=False)
                node = _Node(entry, name, read_front_matter(self._site, path))
                (index_nodes if is_index_page(path) else nodes).append(node)
            else:
                nodes.append(self._build_directory_node(path, groups[name]))
        return _nest_by_parent(index_nodes + self._sort_nodes(nodes))

    def _build_directory_node(self, directory: str, paths: list[str]) -> _Node:
        name, children = posixpath.basename(directory), self._build_nodes(directory, paths)
        has_index = is_index_page(children[0].name)
        metadata = children[0].metadata if has_index else None
        if has_index and len({parse_version(path).lecture for path in paths}) == 1:
            # The reader takes a lecture's other formats and languages along with its index page.
            return _Node(children[0].entry, name, metadata)
        if category := self._site.find_file(directory, "_category_.json", "_category_.yml"):
            with suppress(ConfigurationError):
                metadata = self._site.load_yaml(category)
        title = get_string(metadata, "label", "title") or format_title(name)
        return _Node(Entry(title, children=[child.entry for child in children]), name, metadata)

    def _sort_nodes(self, nodes: list[_Node]) -> list[_Node]:
        dates = [_parse_date(get_value(node.metadata, "date")) for node in nodes]
        has_dates = len(set(dates)) > 1 and 2 * sum(map(math.isfinite, dates)) > len(nodes)
        keys: list[tuple[float, ...]] = []
        for key in _ORDER_KEYS:
            positions = [_parse_number(get_value(node.metadata, key)) for node in nodes]
            if declared_positions := list(filter(math.isfinite, positions)):
                self.used_keys.add(key)
                if (
                    key == "order"
                    and has_dates
                    and len(set(declared_positions)) < len(declared_positions)
                ):
                    self.used_keys.add("date")  # The positions start again on each day.
                    keys = list(zip(dates, positions, strict=True))
                else:  # A page with no position falls back on the number that starts its name.
                    keys = [
                        (position if position < math.inf else _parse_name_number(node.name),)
                        for position, node in zip(positions, nodes, strict=True)
                    ]
                break
        # Beside numbered names, a date is more often that of the last edit.
        is_numbered = all(re.match(r"\d|[a-z]+[-_ ]?\d", node.name, re.I) for node in nodes)
        if not keys and has_dates and not is_numbered:
            self.used_keys.add("date")
            keys = [(date,) for date in dates]
        return [nodes[index] for index in sorted(range(len(keys)), key=keys.__getitem__)] or nodes


def read_front_matter(site: Site, path: str) -> object:
    """Return the YAML or TOML front matter of the page at `path`, which may be empty."""
    is_page = get_suffix(path) in (*MARKDOWN_SUFFIXES, *HTML_SUFFIXES)
    return split_front_matter(site.read_opening(path))[0] if is_page else {}


def _parse_number(value: object) -> float:
    is_number = isinstance(value, str | int | float) and re.fullmatch(r"-?\d+(\.\d+)?", str(value))
    return float(str(value)) if is_number else math.inf


def _parse_name_number(name: str) -> float:
    return _parse_number(re.split(r"[-_. ]", name)[0])


def _parse_date(value: object) -> float:
    from dateutil.parser import parse

    if not value or isinstance(value, list | dict):
        return math.inf
    try:
        date = parse(str(value)[:100], ignoretz=True)
    except ValueError, OverflowError:
        return math.inf
    return date.toordinal() + (date.hour + date.minute / 60) / 24


def _nest_by_parent(nodes: list[_Node]) -> list[_Node]:
    """Move each page below the top-level page whose title its ``parent`` key gives."""
    by_title = {get_string(node.metadata, "title"): node for node in reversed(nodes)}
    top_level = []
    for node in nodes:
        parent_title = get_string(node.metadata, "parent")
        parent = by_title.get(parent_title) if parent_title else None
        ancestor_title = get_string(parent.metadata, "parent") if parent else ""
        ancestor = by_title.get(ancestor_title) if ancestor_title else None
        # Three levels are the most that themes show, and the limit rules out cycles.
        if parent and not (ancestor and get_string(ancestor.metadata, "parent")):
            parent.entry.children.append(node.entry)
        else:
            top_level.append(node)
    return top_level


def list_jekyll_exclusions(site: Site, path: str) -> list[str]:
    """Return the documents that the ``exclude`` setting in the file at `path` does not publish."""
    root, configuration = posixpath.dirname(path), site.load_yaml(path)
    patterns = [
        name for name in as_list(get_value(configuration, "exclude")) if isinstance(name, str)
    ]
    excluded = PatternList([f"/{name.lstrip('/')}" for name in patterns if "\\" not in name])
    return [
        name
        for name in site.list_documents(root)
        if excluded.matches(name[len(root) :].lstrip("/"))
    ]


def read_jekyll(site: Site, path: str) -> Contents | None:
    """Read the collections and posts of the site whose ``_config.yml`` is at `path`."""
    root, configuration = posixpath.dirname(path), site.load_yaml(path)
    collections = get_value(configuration, "collections")
    declared = list(collections) if isinstance(collections, dict) else as_list(collections)
    names = [name for name in declared if isinstance(name, str)]
    names = [name for name in names if get_value(collections, name, "output") == "true"] or names
    base = join_path(root, get_string(configuration, "collections_dir"))
    is_carpentries = bool(site.list_documents(join_path(base, "_episodes")))
    order, entries, page_count = DirectoryOrder(site), [], 0
    for name in ["episodes"] if is_carpentries else dict.fromkeys([*names, "posts"]):
        directory = join_path(base, f"_{name}")
        paths = [
            page_path
            for page_path in _list_pages(site, directory)
            if page_path in site.lecture_paths
        ]
        children = order.build_entries(directory, paths)
        if listed := as_list(get_value(collections, name, "order")) or as_list(
            is_carpentries and get_value(configuration, "episode_order")
        ):
            first = [
                site.resolve_entry(directory, page_path)
                for page_path in listed
                if isinstance(page_path, str)
            ]
            children = first if is_carpentries else first + children
            order.used_keys.add("order")
        if children and is_index_page(children[0].path or "") and len(children) > 1:
            is_listing = posixpath.dirname(children[0].path or "") == directory
            children[0].min_length = MIN_PAGE_LENGTH * is_listing
        page_count += len(paths)
        entries += [Entry(format_title(name), children=children)] if children else []
    if not entries:
        return None
    entries = entries[0].children if len(entries) == 1 else entries
    pages = [
        page_path
        for page_path in _list_pages(site, root)
        if page_path in site.lecture_paths
        and not re.search(r"(^|/)_", page_path[len(root) :])
        and not _SITE_PAGES.fullmatch(page_path[len(root) :].lstrip("/"))
    ]
    # Beside larger collections, only the pages that have a position in the menu are lessons.
    if len(pages) <= page_count:
        pages = [
            page_path
            for page_path in pages
            if get_string(read_front_matter(site, page_path), *_ORDER_KEYS)
        ]
    entries += [] if is_carpentries else order.build_entries(root, pages)
    return Contents(f"{path} and {order.describe_origin()}", root, entries)


def _list_pages(site: Site, directory: str) -> list[str]:
    paths = site.list_documents(directory)
    return [path for path in paths if get_suffix(path) in (*MARKDOWN_SUFFIXES, *HTML_SUFFIXES)]


def read_hugo(site: Site, path: str) -> Contents | None:
    """Read the content directory of the Hugo or Zola site whose configuration is at `path`."""
    root = posixpath.dirname(path).removesuffix("config/_default").rstrip("/")
    content = join_path(root, "content")
    paths = [page_path for page_path in site.lecture_paths if is_below(page_path, content)]
    is_hugo = "hugo" in posixpath.basename(path) or re.search(
        r"^\W?base_?url\b", site.read_opening(path), re.I | re.M
    )
    if not (is_hugo and paths):
        return None
    order = DirectoryOrder(site)
    entries = order.build_entries(content, paths)
    for parent in walk_entries([Entry(children=entries)]):
        if len(parent.children) > 1 and "/_index." in (parent.children[0].path or ""):
            parent.children[0].min_length = MIN_INDEX_LENGTH
    return Contents(f"{path} and {order.describe_origin()}", root, entries)
