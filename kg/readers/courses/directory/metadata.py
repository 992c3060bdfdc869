"""Titles and addresses of lectures, from metadata tables and yt-dlp's files beside them."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from kg.errors import InputError
from kg.io.files import SourceFile
from kg.readers.bundles import RECORDING_SUFFIXES, get_suffix
from kg.readers.courses.directory.contents.site import get_string
from kg.readers.courses.directory.private_files import is_staff_only, split_path_words
from kg.readers.courses.directory.versions import parse_version
from kg.readers.courses.outline import OutlineLecture, ReaderContext
from kg.readers.documents.formats import DOCUMENT_READERS
from kg.readers.documents.markup import read_bounded_text
from kg.readers.tabular.metadata import METADATA, find_metadata_key
from kg.readers.tabular.sheets import read_sheet
from kg.utils.text import normalize_name

_INFO_SUFFIX = ".info.json"


class _Record(NamedTuple):
    file: str  # a path, a file name or a stem
    title: str
    url: str


def apply_metadata(context: ReaderContext, lectures: Mapping[str, OutlineLecture]) -> set[str]:
    """Set the title and url of `lectures`, whose keys are paths. Return the metadata files used."""
    paths_by_stem = defaultdict(list)
    for path in lectures:
        for stem in {parts[-1] for parts in _list_spellings(path)}:
            paths_by_stem[stem].append(path)
    matches: dict[str, list[tuple[tuple[int, ...], _Record]]] = defaultdict(list)
    used_files = set()
    for source, records in _read_metadata_files(context, lectures):
        unmatched = []
        for record in records:
            if match := _match_record(record, posixpath.dirname(source), paths_by_stem):
                path, rank = match
                matches[path].append(((not source.endswith(_INFO_SUFFIX), *rank), record))
                used_files.add(source)
            else:
                unmatched.append(record.file)
        for name in () if source.endswith(_INFO_SUFFIX) else unmatched:
            # A table that matches nothing may be unrelated and private, so no cell is quoted.
            example = posixpath.basename(name.partition("?")[0]) if source in used_files else ""
            reason = f"of {source} naming no lecture, or several"
            context.skip_report.record_skip("row", reason, example)
    for path, candidates in matches.items():
        lecture = lectures[path]
        records = [pair[1] for pair in sorted(candidates, key=lambda pair: pair[0], reverse=True)]
        lecture.title = next((record.title for record in records if record.title), lecture.title)
        lecture.url = next((record.url for record in records if record.url), lecture.url)
        lecture.keys.append(lecture.title)
    return used_files


def _read_metadata_files(
    context: ReaderContext, lectures: Mapping[str, OutlineLecture]
) -> Iterator[tuple[str, list[_Record]]]:
    """Yield the path and records of each metadata file in a directory with lectures below it."""
    directories = {
        "/".join(path.split("/")[:depth])
        for path in lectures
        for depth in range(path.count("/") + 1)
    }
    for path, file in context.bundle.files.items():
        if posixpath.dirname(path) not in directories or context.selection.is_excluded(path):
            continue
        if path.endswith(_INFO_SUFFIX):
            yield path, _read_info_file(file)
        elif (key := find_metadata_key(file)) and not is_staff_only(
            split_path_words(path), is_listed=False
        ):
            yield path, _read_table(file, key, context)


def _read_info_file(file: SourceFile) -> list[_Record]:
    try:
        info = json.loads(read_bounded_text(file))
    except ValueError, RecursionError, InputError:
        return []
    stem = file.name.removesuffix(_INFO_SUFFIX)
    return [_Record(stem, get_string(info, "title"), get_string(info, "webpage_url"))]


def _read_table(file: SourceFile, key: str, context: ReaderContext) -> list[_Record]:
    try:
        sheet = read_sheet(file, replace(METADATA, required=(key,)), allows_empty_cells=True)
    except InputError as error:
        cause = str(error).replace(str(file), file.name)  # the graph stores no local path
        context.skip_report.record_skip("table", f"of titles and addresses ({cause})")
        return []
    columns = (sheet.get_column(name).fill_null("") for name in (key, "title", "url"))
    return [_Record(*cells) for cells in zip(*columns, strict=True) if cells[0]]


def _match_record(
    record: _Record, directory: str, paths_by_stem: Mapping[str, list[str]]
) -> tuple[str, tuple[int, ...]] | None:
    """Return the only lecture below `directory` that `record` names best, and the match's rank."""
    name = posixpath.normpath(record.file.replace("\\", "/"))
    prefix = f"{directory}/" if directory else ""
    ranks: dict[str, tuple[int, ...]] = {}
    for is_literal, parts in zip((True, False), _list_spellings(name), strict=True):
        for path in paths_by_stem.get(parts[-1], ()):
            if not path.startswith(prefix):
                continue
            for lecture_parts in _list_spellings(path.removeprefix(prefix)):
                length = min(len(parts), len(lecture_parts))
                if parts[-length:] == lecture_parts[-length:]:
                    rank = (is_literal, parts == lecture_parts, length, len(prefix))
                    ranks[path] = max(rank, ranks.get(path, rank))
    best_rank = max(ranks.values(), default=())
    paths = [path for path, rank in ranks.items() if rank == best_rank]
    return (paths[0], best_rank) if len(paths) == 1 else None


def _list_spellings(path: str) -> list[list[str]]:
    """Return the components of `path` without its suffix, and also without format and language."""
    if get_suffix(path) not in DOCUMENT_READERS and get_suffix(path) not in RECORDING_SUFFIXES:
        path += ".srt"  # a period in a bare stem does not start a suffix
    names = (posixpath.splitext(path)[0], parse_version(path).lecture)
    return [normalize_name(name).split("/") for name in names]
