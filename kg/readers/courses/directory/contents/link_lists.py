"""Tables of contents that are Markdown lists of links: mdBook, GitBook, Docsify, a README."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING
from urllib.parse import unquote

from kg.readers.courses.directory.contents.front_matter import DirectoryOrder
from kg.readers.courses.directory.contents.site import (
    Contents,
    Entry,
    Site,
    is_below,
    walk_entries,
)
from kg.readers.courses.directory.file_rules import is_index_page
from kg.readers.courses.directory.versions import parse_version
from kg.readers.documents.formats import MARKDOWN_SUFFIXES

if TYPE_CHECKING:
    from markdown_it.token import Token

_SUMMARY_TITLE = re.compile(r"summary|(table of )?contents|目录", re.I)
_REPOSITORY_URL = re.compile(
    r"https?://[^/]*(?:github|gitlab|nbviewer|colab)[^?#]*?/(?:blob|tree)/[^/]+/(.+)"
)
_COMPANION_NAME = re.compile(
    r"(.*[-_])?(assignment|notebook|exercise|quiz|homework|lab)s?(?![a-z])", re.I
)
_GENERIC_LABEL = re.compile(r"(lesson|link|here|notes|slides|notebook|read|open|pdf|html)?", re.I)


def read_summary(site: Site, path: str) -> Contents:
    """Read the ``SUMMARY.md`` of mdBook or GitBook."""
    root = posixpath.dirname(path)
    entries = _parse_link_tree(site, path, root)
    parent = posixpath.dirname(root)
    return Contents(path, parent if site.find_file(parent, "book.toml") else root, entries)


def read_sidebar(site: Site, path: str) -> Contents:
    """Read the ``_sidebar.md`` of Docsify, and the sidebars of the directories that it links to."""
    root = posixpath.dirname(path)
    entries = _parse_link_tree(site, path, root)
    visited = {path}
    for entry in list(walk_entries(entries)):
        nested = entry.path and site.find_file(posixpath.dirname(entry.path), "_sidebar.md")
        if nested and nested not in visited and is_index_page(entry.path or ""):
            visited.add(nested)
            entry.children += [
                Entry(child.title, child.path)
                for child in walk_entries(_parse_link_tree(site, nested, root))
                if child.path and is_below(child.path, posixpath.dirname(nested))
            ]
    readme = site.find_file(Contents(path, root, entries).compute_scope(), "README.md")
    if readme and (listing := read_readme(site, readme)):
        _insert_omitted_lessons(entries, listing.entries)
    return Contents(path, root, entries)


def _insert_omitted_lessons(entries: list[Entry], readme_entries: list[Entry]) -> None:
    """Insert the lessons that a README lists and the sidebar omits, each after its predecessor."""
    siblings_by_path = {
        child.path: parent.children
        for parent in walk_entries([Entry(children=entries)])
        for child in parent.children
        if child.path
    }
    depths = {path.count("/") for path in siblings_by_path if is_index_page(path)}
    lessons = [
        (node.path, node.title)
        for node in walk_entries(readme_entries)
        if node.path
        and (
            node.path in siblings_by_path
            or (is_index_page(node.path) and node.path.count("/") in depths)
        )
    ]
    for (previous_path, _), (path, title) in pairwise(lessons):
        if previous_path in siblings_by_path and path not in siblings_by_path:
            siblings = siblings_by_path[path] = siblings_by_path[previous_path]
            index = [node.path for node in siblings].index(previous_path)
            siblings.insert(index + 1, Entry(title, path))


def read_readme(site: Site, path: str) -> Contents | None:
    """Read the README at `path` as a table of contents, if it lists most of the lectures."""
    root = posixpath.dirname(path)
    entries = _parse_readme(site, path, {path}, depth=0)
    listed = {parse_version(entry.path).lecture for entry in walk_entries(entries) if entry.path}
    lectures = {
        parse_version(document).lecture
        for document in site.list_documents(root)
        if document != path
        and document in site.lecture_paths
        and not _COMPANION_NAME.match(posixpath.basename(document))
    }
    is_complete = len(listed) > 1 and 2 * len(listed & lectures) > len(lectures)
    return Contents(f"the links in {path}", root, entries) if is_complete else None


def _parse_readme(site: Site, path: str, visited: set[str], depth: int) -> list[Entry]:
    """Return the entries for the lectures below the directory of `path` that it lists."""
    directory = posixpath.dirname(path)

    def select_entries(entries: list[Entry]) -> list[Entry]:
        selected = []
        for entry in entries:
            site.count_entries(depth)
            target, entry.path, entry.is_explicit = entry.path, None, False
            if target and target not in visited and is_below(target, directory):
                visited.add(target)
                if target in site.lecture_paths:
                    entry.path = target
                    entry.title = "" if _GENERIC_LABEL.fullmatch(entry.title) else entry.title
                else:
                    entry.children += _list_lectures(site, target)
            entry.children = select_entries(entry.children)
            if entry.path and is_index_page(entry.path) and not entry.children:
                entry.children = _list_section(site, entry.path, visited, depth + 1)
            selected += [entry] if entry.path or entry.children else []
        return selected

    is_markdown = path.lower().endswith(MARKDOWN_SUFFIXES)
    return select_entries(_parse_link_tree(site, path, directory, True)) if is_markdown else []


def _list_section(site: Site, index_path: str, visited: set[str], depth: int) -> list[Entry]:
    """Return the lectures that an index page lists, or else the others in its directory."""
    directory = posixpath.dirname(index_path)
    entries = _parse_readme(site, index_path, visited, depth) or _list_lectures(site, directory)
    return [
        entry
        for entry in entries
        if entry.path != index_path
        and not _COMPANION_NAME.match(posixpath.basename(entry.path or ""))
    ]


def _list_lectures(site: Site, directory: str) -> list[Entry]:
    paths = [path for path in site.list_documents(directory) if path in site.lecture_paths]
    site.count_entries(0, len(paths))
    return DirectoryOrder(site).build_entries(directory, paths)


def _parse_link_tree(site: Site, path: str, root: str, is_readme: bool = False) -> list[Entry]:
    """Return the links of the file at `path`, nested by their headings and list levels.

    Links are relative to the file or to `root`. Links within sentences do not count.
    """
    from markdown_it import MarkdownIt

    # Docsify and GitBook accept spaces in a link's destination, which CommonMark does not.
    text = re.sub(
        r"\]\(([^()<>\"'\n]{1,300})\)",
        lambda match: f"]({match[1].strip().replace(' ', '%20')})",
        site.read_text(path),
    )
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    top_level = Entry()
    stack = [(-1, top_level)]  # Headings have levels 1 to 6, and the blocks below them higher ones.
    for index, token in enumerate(tokens):
        if token.type == "hr" and not is_readme:
            del stack[1:]
        if token.type != "inline":
            continue
        opening = tokens[index - 1]
        is_heading, label = opening.type == "heading_open", _join_text(token.children or [])
        links = [
            _resolve_link(site, posixpath.dirname(path), root, target, title)
            for title, target in _iterate_links(token.children or [])
        ]
        is_paragraph = opening.type == "paragraph_open" and opening.level == 0
        if (
            is_paragraph
            and (is_readme or links)
            and 2 * sum(len(link.title) for link in links) < len(label)
        ):
            continue
        if not links and ((is_paragraph and is_readme) or opening.type in ("td_open", "th_open")):
            continue
        level = int(opening.tag[1]) if is_heading else 7 + opening.level
        if (is_paragraph and links) or opening.type == "td_open":
            level = 100  # Such a link is the parent of no list.
            if not is_readme and len(stack) > 1 and stack[-1][0] > 7:
                del stack[1 + sum(open_level <= 7 for open_level, _ in stack[1:]) :]
        while stack[-1][0] >= level:
            stack.pop()
        if is_heading and not links and (index == 1 or _SUMMARY_TITLE.fullmatch(label)):
            is_title = opening.tag == "h1" and (is_readme or path.endswith("SUMMARY.md"))
            if is_title or _SUMMARY_TITLE.fullmatch(label):
                continue
        links = links or [Entry(label)]
        stack[-1][1].children += links
        stack.append((level, links[0]))
    return top_level.children


def _resolve_link(site: Site, directory: str, root: str, target: str, title: str) -> Entry:
    if (url := _REPOSITORY_URL.match(target)) and (
        path := site.find_page(root, url[1]) or site.find_page("", url[1])
    ):
        return Entry(title, path)
    target = target.removeprefix("#") if target.startswith("#/") else target  # a Docsify route
    bases = [root, ""] if target.startswith("/") else [directory, root]
    entries = [site.resolve_entry(base, unquote(target), title) for base in bases]
    return next((entry for entry in entries if entry.path in site.bundle.files), entries[0])


def _iterate_links(tokens: list[Token]) -> Iterator[tuple[str, str]]:
    """Yield the label and the destination of each link among the inline `tokens`."""
    start = 0
    for index, token in enumerate(tokens):
        if token.type == "link_open":
            start = index
        elif token.type == "link_close":
            yield _join_text(tokens[start:index]), str(tokens[start].attrGet("href"))


def _join_text(tokens: list[Token]) -> str:
    return "".join(
        token.content for token in tokens if token.type in ("text", "code_inline")
    ).strip()
