"""Finds the tables of contents in a bundle, and chooses among those that overlap."""

import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from kg.diagnostics import SkipReport
from kg.errors import InputError
from kg.readers.courses.directory.contents import (
    docusaurus,
    front_matter,
    link_lists,
    sphinx,
    yaml_trees,
)
from kg.readers.courses.directory.contents.site import (
    ConfigurationError,
    Contents,
    Site,
    is_below,
    walk_entries,
)
from kg.readers.courses.languages import parse_language_tag

type _ContentsReader = Callable[[Site, str], Contents | None]

# File names that only a generator uses, in order of precedence within one directory.
_DEDICATED_FILES: dict[str, _ContentsReader] = {
    r"myst\.ya?ml": yaml_trees.read_jupyter_book,
    r"_toc\.ya?ml": yaml_trees.read_jupyter_book,
    r"_quarto\.ya?ml": yaml_trees.read_quarto,
    r"mkdocs\.ya?ml": yaml_trees.read_mkdocs,
    r"_toctree\.ya?ml": yaml_trees.read_hugging_face,
    r"_bookdown\.ya?ml": yaml_trees.read_bookdown,
    r"docusaurus\.config\.(js|mjs|ts)": docusaurus.read_docusaurus,
    r"SUMMARY\.md": link_lists.read_summary,
    r"_sidebar\.md": link_lists.read_sidebar,
}
_COMMON_FILES: dict[str, _ContentsReader] = {
    r"conf\.py|(index|contents)\.(rst|md|ipynb)": sphinx.read_sphinx,
    r"config\.ya?ml": yaml_trees.read_carpentries,
    r"_config\.ya?ml": front_matter.read_jekyll,
    r"(hugo|config)\.(toml|ya?ml)": front_matter.read_hugo,
}
_READERS = [(re.compile(name), read) for name, read in (_DEDICATED_FILES | _COMMON_FILES).items()]
_DEDICATED_NAME = re.compile("|".join(_DEDICATED_FILES))


def has_site_configuration(paths: Iterable[str]) -> bool:
    """Return whether any of `paths` is named like the configuration of a site generator."""
    names = map(posixpath.basename, paths)
    return any(_DEDICATED_NAME.fullmatch(name) or name == "conf.py" for name in names)


def find_unpublished(site: Site, paths: Iterable[str]) -> set[str]:
    """Return the documents that the Jekyll configurations among `paths` exclude."""
    unpublished: set[str] = set()
    for path in paths:
        if posixpath.basename(path) == "_config.yml":
            with suppress(ConfigurationError):
                unpublished.update(front_matter.list_jekyll_exclusions(site, path))
    return unpublished


def find_contents(site: Site, paths: Iterable[str], skip_report: SkipReport) -> list[Contents]:
    """Return the disjoint tables of contents that the files at `paths` define.

    An outer table takes precedence over those below it, and a README counts only if none exists.
    """
    paths = list(paths)
    candidates = sorted(
        (path.count("/"), precedence, path)
        for path in paths
        for precedence, (pattern, _) in enumerate(_READERS)
        if pattern.fullmatch(posixpath.basename(path))
    )
    selected: list[Contents] = []
    listed_paths: set[str | None] = set()
    for _, precedence, path in candidates:
        if path in listed_paths or any(is_below(path, table.root) for table in selected):
            continue
        contents = _read_contents(site, path, _READERS[precedence][1], skip_report)
        relative_paths = _list_lecture_paths(site, contents)
        if (
            contents
            and relative_paths
            and 2 * len(relative_paths & listed_paths) < len(relative_paths)
        ):
            selected.append(contents)
            listed_paths |= relative_paths
    return _drop_translations(site, selected) or _find_readme_contents(site, paths)


def _read_contents(
    site: Site, path: str, read: _ContentsReader, skip_report: SkipReport
) -> Contents | None:
    try:
        return read(site, path)
    except ConfigurationError as error:
        if _DEDICATED_NAME.fullmatch(posixpath.basename(path)) and path.count("/") <= 1:
            raise InputError(
                f"{site.bundle.files[path]}: is not valid YAML ({error}), so the order of the "
                "lectures is unknown. Correct the file, or exclude it."
            ) from error
        skip_report.record_skip("configuration file", "with invalid YAML", path)
        return None


def _list_lecture_paths(site: Site, contents: Contents | None) -> set[str | None]:
    entries = walk_entries(contents.entries if contents else [])
    return {entry.path for entry in entries if entry.path in site.lecture_paths}


def _drop_translations(site: Site, tables: list[Contents]) -> list[Contents]:
    """Keep the longest of the tables whose roots differ only in a language, or the English one."""
    groups: dict[tuple[str, ...], list[Contents]] = {}
    for contents in tables:
        key = tuple("*" if parse_language_tag(name) else name for name in contents.root.split("/"))
        groups.setdefault(key, []).append(contents)
    originals = []
    for group in groups.values():
        names = [
            {path[len(table.root) :] for path in _list_lecture_paths(site, table) if path}
            for table in group
        ]
        best = max(
            range(len(group)), key=lambda i: (len(names[i]), "en" in group[i].root.split("/"))
        )
        originals += [
            contents
            for index, contents in enumerate(group)
            if index == best or 2 * len(names[index] & names[best]) <= len(names[index])
        ]
    return originals


def _find_readme_contents(site: Site, paths: list[str]) -> list[Contents]:
    """Return the table of the README or index page that lies above all the lectures."""
    directories = [path.split("/")[:-1] for path in site.lecture_paths]
    common = posixpath.commonprefix(directories) if directories else []
    for depth in range(len(common) + 1):
        for name in ("README.md", "index.md", "toc.md", "contents.md", "syllabus.md"):
            path = site.find_file("/".join(common[:depth]), name)
            if path and path in paths and (contents := link_lists.read_readme(site, path)):
                return [contents]
    return []
