"""Rules that separate a course repository's data files from tables, logs and exports."""

import posixpath
import re

from kg.io.files import SourceFile, open_bytes
from kg.readers.archives import is_archive
from kg.readers.bundles import Bundle, get_suffix, parse_word_set
from kg.readers.courses.directory.contents.discovery import has_site_configuration
from kg.readers.courses.directory.file_rules import (
    DATA,
    DATA_DIRECTORIES,
    OWN_OUTPUT,
    classify_type,
    is_generated,
)
from kg.readers.courses.directory.reader import is_lecture
from kg.readers.documents.formats import CAPTION_SUFFIXES, HTML_SUFFIXES
from kg.readers.table_detection import TableFiles, is_graph_file
from kg.readers.tabular.sheets import read_header_candidates
from kg.readers.tabular.tables import SCHEMAS

_EXAMPLE_DIRECTORIES = DATA_DIRECTORIES | parse_word_set(
    "example examples sample samples test tests files assets static code exercises episodes"
)
_EXAMPLE_NAME = re.compile(r"(?<![a-z])(example|sample|demo|dummy|toy)s?(?![a-z])", re.I)
_SPLIT_NAME = re.compile(r"(train|valid|dev|test)(2id)?\.[\w.]+", re.I)
_EXPORTED_LECTURES = re.compile(rb"\xef\xbb\xbfid,course,module,title,text\b")
_MIN_LECTURE_COUNT, _MIN_RENDERED_COUNT, _SPLIT_COUNT = 2, 3, 3


def is_course_repository(bundle: Bundle) -> bool:
    """Return whether `bundle` is teaching material, rather than a data set with some notes."""
    suffixes = [get_suffix(path) for path in bundle.files if is_lecture(path)]
    suffixes = [suffix for suffix in suffixes if suffix not in (".txt", *CAPTION_SUFFIXES)]
    if suffixes and has_site_configuration(bundle.files):
        return True
    if sum(bool(_SPLIT_NAME.fullmatch(path)) for path in bundle.files) >= _SPLIT_COUNT:
        return False
    authored_count = sum(suffix not in (*HTML_SUFFIXES, ".pdf") for suffix in suffixes)
    if authored_count and (table := bundle.get_file("train.csv")) and not is_graph_file(table):
        return True
    return authored_count >= _MIN_LECTURE_COUNT or len(suffixes) >= _MIN_RENDERED_COUNT


def is_example_name(name: str) -> bool:
    """Return whether `name` is that of a data file such as ``sample-events.log``."""
    return bool(_EXAMPLE_NAME.search(name) and classify_type(name)) and not is_archive(name)


def drop_unrelated_tables(tables: TableFiles, bundle: Bundle) -> TableFiles:
    """Return `tables` without a repository's data files that only share a table's name."""
    names = (tables.keys() & SCHEMAS.keys()) - {"concepts"}
    if not names or not has_site_configuration(bundle.files):
        return tables
    return {
        name: files
        for name, files in tables.items()
        if name not in names
        or any(
            SCHEMAS[name].is_header(row) for file in files for row in read_header_candidates(file)
        )
    }


def find_auxiliary_files(bundle: Bundle) -> dict[str, str]:
    """Return the files beside a course's documents that are no source, each with the reason.

    They are catalogues that kg exported into a subdirectory, and a repository's example data.
    """
    export_directories = {
        posixpath.dirname(path)
        for path, file in bundle.files.items()
        if path.endswith("/lectures.csv") and _is_exported_catalogue(file)
    }
    data_paths = [path for path in bundle.files if classify_type(path)]
    lesson_directories = {posixpath.dirname(path) for path in bundle.files if is_lecture(path)} - {
        ""
    }
    lesson_directories -= {
        posixpath.dirname(path) for path in data_paths if "/lectures." in path.lower()
    }
    examples = [path for path in data_paths if _is_example(path, lesson_directories)]
    reasons = dict.fromkeys(examples, DATA) if examples and is_course_repository(bundle) else {}
    if export_directories and any(map(is_lecture, bundle.files)):
        reasons |= {
            path: OWN_OUTPUT for path in data_paths if posixpath.dirname(path) in export_directories
        }
    return reasons


def _is_example(path: str, lesson_directories: set[str]) -> bool:
    """Return whether the location or name of a non-document file marks it as a lesson's data."""
    directory, name = posixpath.split(path)
    if get_suffix(name) in (".imscc", ".mbz"):
        return False
    return (
        not _EXAMPLE_DIRECTORIES.isdisjoint(directory.lower().split("/"))
        or is_example_name(name)
        or is_generated(path)
        or directory in lesson_directories
    )


def _is_exported_catalogue(file: SourceFile) -> bool:
    with open_bytes(file) as stream:
        return bool(_EXPORTED_LECTURES.match(stream.read(100)))
