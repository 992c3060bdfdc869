"""Sphinx toctrees in reStructuredText, MyST and notebooks, and d2l-book's ``toc`` blocks."""

import ast
import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from kg.readers.bundles import get_suffix
from kg.readers.courses.directory.contents.site import (
    MIN_INDEX_LENGTH,
    Contents,
    Entry,
    Site,
    as_list,
    join_path,
)
from kg.readers.courses.directory.file_rules import SOURCE_SUFFIXES, is_index_page
from kg.readers.courses.outline import MIN_PAGE_LENGTH

_RST_DIRECTIVE = re.compile(r"( *)\.\. +(toctree|include) ?::(.*)")
_RST_LITERAL_START = re.compile(r"( *)(?:\.\.(?: +(?:code[\w-]*::.*|[^:]*))?|(?!\.\. )\S.*::)")
_FENCE = re.compile(r" *(`{3,}|~{3,}|:{3,}) *(.*)")
_OPTION = re.compile(r":([\w-]+):(.*)|(caption|glob|reversed|maxdepth|hidden|numbered): (.*)")


def read_sphinx(site: Site, path: str) -> Contents | None:
    """Follow the toctrees from the ``conf.py`` or the root document at `path`."""
    root = posixpath.dirname(path)
    configuration_path = site.find_file(root, "conf.py")
    settings = _parse_literals(site.read_text(configuration_path)) if configuration_path else {}
    root_name = settings.get("root_doc") or settings.get("master_doc") or "index"
    document = site.find_page(root, str(root_name)) or site.find_page(root, "contents")
    if not document or "toc" not in site.read_opening(document):
        return None
    excluded = [join_path(root, str(name)) for name in as_list(settings.get("exclude_patterns"))]
    entries = _ToctreeWalker(site, root, excluded, {document}).read_entries(document, depth=0)
    if not entries:
        return None
    root_entry = Entry(path=document, min_length=MIN_PAGE_LENGTH)
    return Contents(f"the toctree of {document}", root, [root_entry, *entries])


def _parse_literals(source: str) -> dict[str, object]:
    """Return the top-level assignments of literals in Python `source`, without executing it."""
    settings: dict[str, object] = {}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for statement in ast.parse(source.replace("\\", "/")).body:
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                with suppress(ValueError, TypeError):
                    settings[statement.targets[0].id] = ast.literal_eval(statement.value)
    return settings


class _ToctreeWalker:
    def __init__(self, site: Site, root: str, excluded: list[str], visited: set[str]) -> None:
        self._site, self._root, self._excluded, self._visited = site, root, excluded, visited

    def read_entries(self, document: str, depth: int) -> list[Entry]:
        """Return the entries of all toctrees in `document`, recursively."""
        entries = []
        for lines in self._find_toctrees(document, depth):
            options, targets = {}, []
            for line in filter(None, map(str.strip, lines)):
                if option := _OPTION.fullmatch(line):
                    options[option[1] or option[3]] = (option[2] or option[4] or "").strip(" \"'")
                elif line not in ("self", "---", "genindex", "modindex", "search"):
                    targets.append(line)
            children = [
                entry for target in targets for entry in self._visit(document, target, depth)
            ]
            if "reversed" in options:
                children.reverse()
            caption = options.get("caption")
            entries += [Entry(caption, children=children)] if caption else children
        return entries

    def _visit(self, document: str, target: str, depth: int) -> Iterator[Entry]:
        title = ""
        if target.endswith(">") and "<" in target:
            title, _, target = target[:-1].rpartition("<")
        directory = self._root if target.startswith("/") else posixpath.dirname(document)
        is_glob = "://" not in target and re.search(r"[*?\[]", target)
        for entry in (
            self._site.expand_glob(directory, target)
            if is_glob
            else [self._site.resolve_entry(directory, target, title.strip())]
        ):
            self._site.count_entries(depth)
            if not entry.path or entry.path in self._visited or self._is_excluded(entry.path):
                continue
            self._visited.add(entry.path)
            entry.children = self.read_entries(entry.path, depth + 1)
            if entry.children and is_index_page(entry.path):
                entry.min_length = MIN_INDEX_LENGTH
            yield entry

    def _is_excluded(self, path: str) -> bool:
        return any(
            fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}/*")
            for pattern in self._excluded
        )

    def _find_toctrees(self, document: str, depth: int) -> Iterator[list[str]]:
        """Yield the lines of each toctree in `document` and in the files that it includes."""
        self._site.count_entries(depth)
        suffix = get_suffix(document)
        if document not in self._site.bundle.files or suffix not in (*SOURCE_SUFFIXES, ".txt"):
            return
        text = self._site.read_text(document)
        if suffix == ".ipynb":
            text = _join_notebook_cells(text) if "toctree" in text else ""
        lines = text.expandtabs().split("\n")
        parse = _parse_rst if suffix in (".rst", ".txt") else _parse_markdown
        for argument, body in parse(lines):
            if not argument:
                yield body
            elif (
                included := self._site.find_file(posixpath.dirname(document), argument)
            ) and included not in self._visited:
                self._visited.add(included)
                yield from self._find_toctrees(included, depth + 1)


def _parse_rst(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield (argument, body) of each toctree and include outside comments and literal blocks."""
    index = 0
    while index < len(lines):
        line = lines[index].rstrip()
        index += 1
        directive = _RST_DIRECTIVE.fullmatch(line)
        if match := directive or _RST_LITERAL_START.fullmatch(line):
            start, indentation = index, " " * (len(match[1]) + 1)
            while index < len(lines) and (
                lines[index].startswith(indentation) or not lines[index].strip()
            ):
                index += 1
            if directive:
                yield directive[3].strip() * (directive[2] == "include"), lines[start:index]


def _parse_markdown(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield (argument, body) of each toctree outside comments and code blocks."""
    remaining = iter(lines)
    for line in remaining:
        if line.lstrip().startswith("<!--") and "-->" not in line:
            next((next_line for next_line in remaining if "-->" in next_line), None)
        elif fence := _FENCE.fullmatch(line.rstrip()):
            marker, name = fence[1], fence[2].split(" ")[0]
            is_toctree = name in ("{toctree}", "toc")
            is_rst = name in ("{eval-rst}", "eval_rst")
            is_container = name.startswith("{") and not name.startswith("{code")
            if (is_container or marker[0] == ":") and not (is_toctree or is_rst):
                continue
            body = []
            for body_line in remaining:
                if body_line.strip().startswith(marker):
                    break
                body.append(body_line)
            if is_toctree:
                yield "", body
            elif is_rst:
                yield from _parse_rst(body)


def _join_notebook_cells(text: str) -> str:
    """Return a notebook's Markdown cells, and its raw cells as ``eval-rst`` blocks."""
    templates = {"markdown": "{}", "raw": "```{{eval-rst}}\n{}\n```"}
    try:
        return "\n\n".join(
            templates.get(cell["cell_type"], "").format("".join(cell["source"]))
            for cell in json.loads(text)["cells"]
        )
    except ValueError, LookupError, TypeError, RecursionError:
        return ""  # The notebook reader reports the damage.
