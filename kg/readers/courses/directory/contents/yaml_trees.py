"""Tables of contents in YAML: Jupyter Book, MyST, MkDocs, Quarto, bookdown and others."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass

from kg.readers.bundles import get_suffix
from kg.readers.courses.directory.contents.front_matter import DirectoryOrder, read_front_matter
from kg.readers.courses.directory.contents.link_lists import read_summary
from kg.readers.courses.directory.contents.site import (
    Contents,
    Entry,
    Site,
    as_list,
    get_string,
    get_value,
    is_below,
    join_path,
    walk_entries,
)
from kg.readers.courses.directory.file_rules import SOURCE_SUFFIXES, classify_type
from kg.readers.selection import PatternList
from kg.utils.text import unescape_html


@dataclass(frozen=True)
class _Schema:
    """The keys that a generator uses in the nodes of its tree."""

    target_keys: tuple[str, ...]
    title_keys: tuple[str, ...]
    child_keys: tuple[str, ...]


_JUPYTER_BOOK = _Schema(
    ("root", "file", "glob", "pattern"),
    ("caption", "title", "part"),
    ("parts", "subtrees", "chapters", "sections", "entries", "items", "children"),
)
_QUARTO = _Schema(
    ("href", "file", "auto"), ("text", "title", "part", "section"), ("chapters", "contents", "menu")
)
_HUGGING_FACE = _Schema(("local",), ("title",), ("sections",))
_FLAT_LIST = _Schema((), (), ())
_PART_HEADING = re.compile(r"^# \(PART\\?\*?\) *([^{\n]+)", re.M)


def _parse_nodes(
    site: Site, directory: str, nodes: object, schema: _Schema, depth: int = 0
) -> list[Entry]:
    entries = []
    for node in as_list(nodes):
        site.count_entries(depth)
        target = node if isinstance(node, str) else get_string(node, *schema.target_keys)
        title = get_string(node, *schema.title_keys)
        if not target and title.lower().endswith(SOURCE_SUFFIXES):  # part: page.qmd
            target, title = title, ""
        children = [
            child
            for key in schema.child_keys
            for child in _parse_nodes(site, directory, get_value(node, key), schema, depth + 1)
        ]
        if schema is _QUARTO and (expanded := _expand_quarto_target(site, directory, target)):
            entry = Entry(title, children=expanded)
        elif "*" in target:
            entry = Entry(title, children=site.expand_glob(directory, target))
        else:
            entry = site.resolve_entry(directory, target if target.strip("-") else "", title)
        entry.children += children
        entries += [entry] if entry.path or entry.title else entry.children
    return entries


def _expand_quarto_target(site: Site, directory: str, target: str) -> list[Entry]:
    """Return the entries of ``auto``, a glob or a directory, sorted by their ``order``."""
    order = DirectoryOrder(site)
    if target in ("auto", "true"):
        return order.list_directory(directory)
    base = join_path(directory, target.rstrip("*"))
    if "*" not in base:
        return order.list_directory(base) if base != directory or "*" in target else []
    paths = [entry.path for entry in site.expand_glob(directory, target) if entry.path]
    return order.build_entries(posixpath.dirname(base.partition("*")[0]), paths)


def read_jupyter_book(site: Site, path: str) -> Contents:
    """Read a ``_toc.yml`` in any of its formats, or the ``project.toc`` of a ``myst.yml``."""
    root, configuration = posixpath.dirname(path), site.load_yaml(path)
    nodes = get_value(configuration, "project", "toc") or configuration
    entries = _parse_nodes(site, root, nodes, _JUPYTER_BOOK)
    if isinstance(nodes, dict) and entries:  # The root page is a sibling of the chapters.
        entries += entries[0].children
        entries[0].children = []
    _resolve_linked_pages(site, entries)
    return Contents(path, root, entries)


def _resolve_linked_pages(site: Site, entries: list[Entry]) -> None:
    """Point missing and Jupytext pages at the only notebook with the same stem, if one exists."""
    notebooks = defaultdict(list)
    for path in site.list_documents(""):
        if get_suffix(path) == ".ipynb" and "_build/" not in path:
            notebooks[posixpath.basename(path).removesuffix(".ipynb")].append(path)
    for entry in walk_entries(entries):
        if entry.path and (entry.path not in site.bundle.files or classify_type(entry.path)):
            matches = notebooks[posixpath.basename(entry.path).removesuffix(".py")]
            entry.path = matches[0] if len(matches) == 1 else entry.path


def read_hugging_face(site: Site, path: str) -> Contents:
    """Read a ``_toctree.yml`` of Hugging Face's doc-builder."""
    root = posixpath.dirname(path)
    return Contents(path, root, _parse_nodes(site, root, site.load_yaml(path), _HUGGING_FACE))


def read_quarto(site: Site, path: str) -> Contents | None:
    """Read the chapters of a Quarto book, or the navigation of a Quarto website."""
    root, configuration = posixpath.dirname(path), site.load_yaml(path)
    book, website = get_value(configuration, "book"), get_value(configuration, "website")
    nodes = [*as_list(get_value(book, "chapters"))]
    if appendices := get_value(book, "appendices"):
        nodes.append({"part": "Appendices", "chapters": appendices})
    sidebars = as_list(get_value(website, "sidebar"))
    nodes += sidebars if len(sidebars) > 1 else as_list(get_value([*sidebars, None][0], "contents"))
    is_navbar = not nodes
    if is_navbar:
        nodes = [
            n for side in ("left", "right") for n in as_list(get_value(website, "navbar", side))
        ]
    entries = _parse_nodes(site, root, nodes, _QUARTO)
    if not book:
        _append_listing_pages(site, root, entries)
    # A navigation bar that reaches few of the pages is not a table of contents.
    listed_count = sum(entry.path in site.lecture_paths for entry in walk_entries(entries))
    pages = site.lecture_paths.intersection(site.list_documents(root))
    page_count = sum(page.lower().endswith(SOURCE_SUFFIXES) for page in pages)
    return None if is_navbar and 2 * listed_count <= page_count else Contents(path, root, entries)


def _append_listing_pages(site: Site, root: str, entries: list[Entry]) -> None:
    """Add the pages of each Quarto ``listing`` as children of the page that declares it."""
    for entry in list(walk_entries(entries)):
        if entry.path not in site.bundle.files or not entry.path:
            continue
        directory = posixpath.dirname(entry.path)
        for listing in as_list(get_value(read_front_matter(site, entry.path), "listing")):
            for target in as_list(get_value(listing, "contents")) or ["auto"]:
                if isinstance(target, str):
                    base = root if target.startswith("/") else directory
                    entry.children += _expand_quarto_target(site, base, target) or [
                        site.resolve_entry(base, target)
                    ]


def read_mkdocs(site: Site, path: str) -> Contents:
    """Read the ``nav`` of a ``mkdocs.yml``, or list its ``docs_dir`` if it has none."""
    root, configuration = posixpath.dirname(path), site.load_yaml(path)
    directory = join_path(root, get_string(configuration, "docs_dir") or "docs")
    if not site.list_documents(directory):  # A build script copies the pages there.
        directory = (
            join_path(root, "docs") if site.list_documents(join_path(root, "docs")) else root
        )
    pages = [page for page in site.list_documents(directory) if page in site.lecture_paths]
    if pages and all(is_below(page, join_path(directory, "en")) for page in pages):
        plugins = as_list(get_value(configuration, "plugins"))
        if any(isinstance(plugin, dict) and "i18n" in plugin for plugin in plugins):
            directory = join_path(directory, "en")
    if nodes := get_value(configuration, "nav") or get_value(configuration, "pages"):
        origin, entries = path, _parse_navigation(site, directory, nodes, depth=0)
    elif summary := site.find_file(directory, "SUMMARY.md"):
        origin, entries = summary, read_summary(site, summary).entries
    else:
        order = DirectoryOrder(site)
        entries = order.list_directory(directory)
        origin = f"{path} and {order.describe_origin()}"
    patterns = "\n".join(get_string(configuration, key) for key in ("exclude_docs", "draft_docs"))
    unpublished = PatternList([line.partition(" #")[0] for line in patterns.splitlines()])
    for entry in walk_entries(entries):
        if entry.path and unpublished.matches(entry.path[len(directory) :].lstrip("/")):
            entry.path = None
    return Contents(origin, root, entries)


def _parse_navigation(site: Site, directory: str, nodes: object, depth: int) -> list[Entry]:
    entries = []
    for node in as_list(nodes):
        for label, value in node.items() if isinstance(node, dict) else [("", node)]:
            site.count_entries(depth)
            title = unescape_html(label)
            if not isinstance(value, str):
                children = _parse_navigation(site, directory, value, depth + 1)
            elif value.startswith("...") or (value.endswith("/") and "://" not in value):
                # Plugins expand "..." to the remaining pages, and a directory to its pages.
                subdirectory = join_path(directory, "" if value.startswith("...") else value)
                children = DirectoryOrder(site).list_directory(subdirectory)
            else:
                entries.append(site.resolve_entry(directory, value, title))
                continue
            entries += [Entry(title, children=children)] if title else children
    return entries


def read_carpentries(site: Site, path: str) -> Contents | None:
    """Read the ``episodes`` of a Carpentries Workbench ``config.yaml``."""
    root = posixpath.dirname(path)
    directory = join_path(root, "episodes")
    if not site.list_documents(directory):
        return None
    episodes = get_value(site.load_yaml(path), "episodes")
    if entries := _parse_nodes(site, directory, as_list(episodes), _FLAT_LIST):
        return Contents(path, root, entries)
    return Contents(f"{path} and file names", root, site.expand_glob(directory, "*"))


def read_bookdown(site: Site, path: str) -> Contents:
    """Read the ``rmd_files`` of a ``_bookdown.yml``, or list its R Markdown files."""
    root, configuration = posixpath.dirname(path), site.load_yaml(path)
    names = get_value(configuration, "rmd_files")
    pages = _parse_nodes(site, root, get_value(names, "html") or names, _FLAT_LIST)
    if not pages:
        subdirectories = as_list(get_value(configuration, "rmd_subdir"))
        patterns = [
            "**/*" if name == "true" else f"{name}/**/*"
            for name in subdirectories
            if isinstance(name, str)
        ]
        pages = [
            page
            for pattern in (
                "index.[Rr]md",
                "[!_]*.[Rr]md",
                *(f"{name}.[Rr]md" for name in patterns),
            )
            for page in site.expand_glob(root, pattern)
        ]
    entries: list[Entry] = []
    siblings = entries
    for page in pages:
        is_present = page.path and page.path in site.bundle.files
        if is_present and (part := _PART_HEADING.search(site.read_opening(page.path or ""))):
            siblings = []
            entries.append(Entry(part[1].strip(), children=siblings))
        siblings.append(page)
    return Contents(path, root, entries)
