"""The default rules that decide which files of a directory are not lectures."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial

from kg.io.files import read_prefix
from kg.readers.archives import is_archive
from kg.readers.bundles import Bundle, get_suffix, parse_word_set
from kg.readers.courses.answer_keys import ANSWERS, is_answer_key
from kg.readers.courses.directory import private_files
from kg.readers.documents.formats import (
    CAPTION_SUFFIXES,
    DOCUMENT_READERS,
    HTML_SUFFIXES,
    MARKDOWN_SUFFIXES,
)
from kg.readers.documents.visibility import HIDDEN_REASON
from kg.readers.triples.recognition import is_graph_text

SCAFFOLDING = "about the repository rather than the subject"
RENDERED_COPY = "rendered from a source file"
DATA = "of data"
OWN_OUTPUT = "written by kg"

SOURCE_SUFFIXES = (*MARKDOWN_SUFFIXES, ".rst", ".ipynb")
DATA_DIRECTORIES = parse_word_set("data dataset datasets testdata fixtures corpus corpora")

_INDEX_STEMS = ("index", "_index", "readme")
_ASSET_DIRECTORIES = DATA_DIRECTORIES | parse_word_set(
    "fig figs figures img imgs images assets static media files scripts src code utils tools tests"
)
_TOOL_DIRECTORIES = parse_word_set(
    "_layouts _includes _sass _data _plugins _static _templates _extensions _ext _partials"
    " _extras _episodes_rmd site-packages site_libs venv renv third_party bower_components"
)
_BUILD_DIRECTORIES = parse_word_set("_build _site _book _freeze _sources _output")
_SCAFFOLDING_NAME = re.compile(
    r"(change-?log|contributing|code[-_]of[-_]conduct|(pull_request|issue)_template|_navbar"
    r"|_coverpage|_sidebar|_footer)([._-][a-z]{2}([-_][a-z]+)?)?\.\w+"
    r"|(requirements([-_][\w-]+)?|constraints|runtime|apt|robots|cmakelists|llms(-full)?"
    r"|checkpoint_version|licen[cs]e|copying|notice|authors)\.txt|404\.(html?|md)|genindex\.html",
    re.I,
)
# In upper case these are conventions of a repository. In lower case they may be subjects.
_CONVENTIONAL_NAME = re.compile(
    r"(LICEN[CS]E([-_][A-Z\d.-]+)?|COPYING|NOTICE|AUTHORS|CITATION|SECURITY|SUPPORT|AGENTS|CLAUDE"
    r"|GEMINI|CONTRIBUTORS|MAINTAINERS|GOVERNANCE|CODEOWNERS|CONDUCT|CHANGES|NEWS|TODO|INSTALL"
    r"|ROADMAP|RELEASE(S|[-_]NOTES)?|STYLE([-_]?GUIDE)?|TRANSLAT(IONS|ING)|TROUBLESHOOTING"
    r"|ACKNOWLEDGE?MENTS)\.\w+"
)
_BOILERPLATE_NAME = re.compile(r"(licen[cs]e|copying|notice|authors|citation|security)\.\w+", re.I)
_BOILERPLATE_TEXT = re.compile(
    r"permission is hereby granted|all rights reserved|copyright (\(c\)|©|\d{4})|please cite"
    r"|\b(this|these|all|the) [^.]{0,120}(licen[cs]ed|made available|released)\s+under"
    r"|report(ing)? (a )?(security )?(vulnerabilit|security issue)|^\W*security policy\s*$",
    re.I | re.M,
)
_REPORT_MARKUP = re.compile(
    r'<meta http-equiv="Content-Security-Policy".{0,2000}<title>Curriculum report</title>'
    r'|<meta name="generator" content="mooc-kg',
    re.S,
)
_TEMPLATE_MARKUP = re.compile(r"\{%-? *(extends|block) |\{\{-? *(content|define|partial|\.\w+) ")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_TIMED_LINE = re.compile(r"\s*[\[(]?\d\d?:\d\d")
_LOG_LINE = re.compile(r'\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d|\{"|\d+\.\d+\.\d+\.\d+ ')
_SAMPLE_LINE_COUNT, _MIN_RECORD_COUNT, _MIN_WORD_LIST_LENGTH = 100, 3, 20
_MAX_ASSET_README_BYTES, _BOILERPLATE_LENGTH = 1000, 600


def is_index_page(path: str) -> bool:
    """Return whether `path` is the page that represents its directory."""
    return posixpath.splitext(posixpath.basename(path))[0].lower() in _INDEX_STEMS


def is_generated(path: str) -> bool:
    """Return whether `path` lies in a directory of build output, templates or dependencies."""
    return not (_BUILD_DIRECTORIES | _TOOL_DIRECTORIES).isdisjoint(path.split("/")[:-1])


def classify_type(path: str) -> str | None:
    """Return why a file with the suffix of `path` cannot be read, or None if it can."""
    if is_archive(path):
        return "packed among the documents (name an archive to have it read)"
    return None if get_suffix(path) in DOCUMENT_READERS else "of a type that is not read"


def classify_path(path: str, is_listed: bool = False) -> str | None:
    """Return the reason to skip a file that `path` alone gives, or None.

    `is_listed` says that a table of contents names the file, which overrides its location.
    """
    if reason := classify_type(path):
        return reason
    *directories, name = path.split("/")
    if private_files.is_staff_only(private_files.split_path_words(path), is_listed):
        return HIDDEN_REASON
    if get_suffix(name) in CAPTION_SUFFIXES:
        return None
    if _SCAFFOLDING_NAME.fullmatch(name) or _CONVENTIONAL_NAME.fullmatch(name):
        return SCAFFOLDING
    if is_listed:
        return None
    if not _BUILD_DIRECTORIES.isdisjoint(directories):
        return RENDERED_COPY
    is_tooling = is_generated(path) or "_files/" in path
    return SCAFFOLDING if is_tooling or path.lower().startswith("readme.") else None


class FileRules:
    """Classifies the files of one bundle by path, content and neighbouring files."""

    def __init__(self, bundle: Bundle, read_text: Callable[[str], str]) -> None:
        self._files, self._read_text = bundle.files, read_text

    def classify_file(self, path: str, is_listed: bool = False) -> str | None:
        """Return the reason to skip the file at `path`, or None if it is a lecture.

        `is_listed` says that a table of contents names the file.
        """
        if reason := classify_path(path, is_listed):
            return reason
        suffix, names = get_suffix(path), private_files.split_path_words(path)
        if suffix in (".txt", ".sbv") and private_files.is_chat_name(names[-1]):
            return private_files.PERSONAL_DATA
        if suffix in CAPTION_SUFFIXES:
            return None
        if is_answer_key(names, self._known_paths, partial(self._read_text, path)):
            return ANSWERS
        if suffix in HTML_SUFFIXES and _REPORT_MARKUP.search(self._read_opening(path)[:4000]):
            return OWN_OUTPUT
        if _BOILERPLATE_NAME.fullmatch(posixpath.basename(path)) and _BOILERPLATE_TEXT.search(
            self._read_opening(path)[:_BOILERPLATE_LENGTH]
        ):
            return SCAFFOLDING
        return None if is_listed else self._classify_unlisted_file(path, names[-1])

    def classify_title(self, path: str, title: str) -> str | None:
        """Return the reason to skip the document at `path` that its `title` gives, or None."""
        names = [private_files.normalize_words(title)]
        if private_files.split_path_words(path)[-1].lstrip("0123456789 ") == names[0]:
            return None  # The file name has been classified already.
        if private_files.is_staff_only(names, is_listed=True):
            return HIDDEN_REASON
        has_answers = is_answer_key(names, (), partial(self._read_text, path))
        return ANSWERS if has_answers else None

    def _classify_unlisted_file(self, path: str, stem_words: str) -> str | None:
        suffix = get_suffix(path)
        if private_files.is_learner_data_name(stem_words):
            return private_files.PERSONAL_DATA
        if suffix == ".txt":
            text = self._read_opening(path)
            lines = text.split("\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
            lines = [line for line in lines if line.strip()]
            if private_files.has_personal_records(lines):
                return private_files.PERSONAL_DATA
            if _has_data_records(lines) or is_graph_text(self._files[path], text):
                return DATA
            if _is_in_data_directory(path) and self._is_text_data:
                return DATA
        is_template = suffix in HTML_SUFFIXES and _TEMPLATE_MARKUP.search(self._read_opening(path))
        return SCAFFOLDING if is_template or self._is_asset_readme(path) else None

    def _read_opening(self, path: str) -> str:
        is_text = get_suffix(path) in (*SOURCE_SUFFIXES, *HTML_SUFFIXES, ".txt")
        return read_prefix(self._files[path])[0] if is_text else ""

    def _is_asset_readme(self, path: str) -> bool:
        """Return whether `path` describes a directory such as ``fig/`` and is not its lesson."""
        directory, name = posixpath.split(path)
        if not name.lower().startswith("readme.") or not _is_asset_directory(directory):
            return False
        return posixpath.dirname(directory) not in self._lesson_directory_parents or (
            directory in self._directories_with_assets
            and self._files[path].size < _MAX_ASSET_README_BYTES
        )

    @cached_property
    def _document_paths(self) -> list[str]:
        return [path for path in self._files if not classify_type(path)]

    @cached_property
    def _known_paths(self) -> set[tuple[str, ...]]:
        return {
            tuple(names[: depth + 1])
            for names in map(private_files.split_path_words, self._document_paths)
            for depth in range(len(names))
        }

    @cached_property
    def _lesson_directory_parents(self) -> set[str]:
        directories = map(posixpath.dirname, filter(is_index_page, self._document_paths))
        return {
            posixpath.dirname(directory)
            for directory in directories
            if directory and not _is_asset_directory(directory)
        }

    @cached_property
    def _directories_with_assets(self) -> set[str]:
        return {posixpath.dirname(path) for path in self._files if classify_type(path)}

    @cached_property
    def _is_text_data(self) -> bool:
        """Whether the lectures outside data directories are all in formats other than .txt."""
        suffixes = {
            get_suffix(path)
            for path in self._document_paths
            if not _is_in_data_directory(path) and not classify_path(path)
        }
        return bool(suffixes) and ".txt" not in suffixes


def _is_asset_directory(directory: str) -> bool:
    return posixpath.basename(directory).lower() in _ASSET_DIRECTORIES


def _is_in_data_directory(path: str) -> bool:
    return not DATA_DIRECTORIES.isdisjoint(path.lower().split("/")[:-1])


def _has_data_records(lines: list[str]) -> bool:
    """Return whether the non-empty `lines` are a table, a word list or a log rather than prose."""
    if len(lines) < _MIN_RECORD_COUNT or 5 * sum(map(bool, map(_TIMED_LINE.match, lines))) >= len(
        lines
    ):
        return False
    record_count = 0
    shapes: Counter[tuple[str, int]] = Counter()
    for line in lines:
        line = line.strip()[:1000]
        fields = re.split(r"[\s,;|]+", line)
        number_count = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
        if _LOG_LINE.match(line) or 2 * number_count > len(fields):
            record_count += 1
        elif line.isascii() and line[-1] not in ".!?:":
            if separator := re.search(r"\t|[,;|](?! )", line):
                shapes[separator[0], line.count(separator[0])] += 1
            elif len(fields) <= 3 and len(lines) >= _MIN_WORD_LIST_LENGTH:
                shapes[" ", len(fields)] += 1
    return record_count + max(shapes.values(), default=0) >= max(
        _MIN_RECORD_COUNT, 0.8 * (len(lines) - 1)
    )
