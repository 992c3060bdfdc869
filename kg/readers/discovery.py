"""Discovery of the tables, exports, dumps and logs in the sources of a build."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from kg.diagnostics import Diagnostics, SkipReport
from kg.errors import InputError
from kg.io.files import File, get_local_path
from kg.io.output_guard import OutputGuard
from kg.readers.archives import is_archive, open_archive
from kg.readers.bundles import (
    Bundle,
    create_source_file,
    get_suffix,
    is_system_file,
    normalize_file_name,
    open_directory,
)
from kg.readers.courses.directory.file_rules import DATA, OWN_OUTPUT
from kg.readers.courses.directory.reader import is_lecture
from kg.readers.courses.outline import CourseReader, read_export
from kg.readers.courses.registry import DIRECTORY_READER, NAMED_DOCUMENTS, detect_course_reader
from kg.readers.logs.events import LogFormat
from kg.readers.logs.registry import detect_log_format
from kg.readers.repositories import (
    drop_unrelated_tables,
    find_auxiliary_files,
    is_course_repository,
    is_example_name,
)
from kg.readers.selection import EXCLUDED, Selection
from kg.readers.table_detection import (
    TableFiles,
    detect_table_kind,
    detect_tables,
    find_named_tables,
    is_metadata_table,
    looks_like_table,
)
from kg.readers.tabular.corrections import has_default_name, is_corrections_table
from kg.readers.tabular.exported import decode_exported_columns
from kg.readers.tabular.records import FrameSource
from kg.readers.tabular.source_tables import SourceTables
from kg.readers.tabular.tables import SCHEMAS, read_tables
from kg.readers.tabular.workbooks import clear_workbook_cache
from kg.wikipedia.xml_export import is_mediawiki_export

MAX_NESTED_ARCHIVES = 3


@dataclass(frozen=True)
class DiscoveredSources:
    """Tables by directory and course exports, in source order; MediaWiki dumps; logs."""

    sources: list[TableFiles | tuple[CourseReader, Bundle]] = field(default_factory=list)
    dumps: list[Path] = field(default_factory=list)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    archives: list[Path] = field(default_factory=list)
    logs: dict[File, LogFormat] = field(default_factory=dict)
    selection: Selection = field(default_factory=Selection)
    # Each corrections table in the sources, and whether a build applies it by default.
    corrections: dict[File, bool] = field(default_factory=dict)

    @property
    def exports(self) -> list[tuple[CourseReader, Bundle]]:
        """The course exports, each with its reader."""
        return [source for source in self.sources if isinstance(source, tuple)]

    def collect_tables(self) -> TableFiles:
        """Return the files of each table, from all directories."""
        tables: TableFiles = {}
        for source in self.sources:
            for name, files in source.items() if isinstance(source, dict) else ():
                tables.setdefault(name, []).extend(files)
        return tables

    def list_input_files(self) -> Iterator[Path]:
        """Yield the paths of the files on disk that will be read."""
        yield from (*self.dumps, *self.archives)
        tables = [file for files in self.collect_tables().values() for file in files]
        members: list[File] = [file for _, bundle in self.exports for file in bundle.files.values()]
        members += [*self.logs, *self.corrections]
        yield from (Path(str(file)) for file in (*tables, *members) if os.path.isfile(str(file)))  # noqa: PTH113

    def get_triple_tables(self) -> TableFiles:
        """Return the tables if they form a general graph, or an empty dict for a catalogue."""
        tables = self.collect_tables()
        graph_tables = {name: files for name, files in tables.items() if name not in SCHEMAS}
        if graph_tables and (len(graph_tables) < len(tables) or self.exports or self.logs):
            raise InputError(
                f"{next(iter(graph_tables.values()))[0]}: is part of a general graph, but a "
                "catalogue's tables stand beside it. Build from one kind, naming the files if they "
                "share a directory."
            )
        return graph_tables

    def read_sources(self, fields: Sequence[str] = ()) -> list[SourceTables]:
        """Read every export and the tables of every directory, in source order."""
        return [
            tables
            for source in self.sources
            for tables in (
                decode_exported_columns(read_tables(source))
                if isinstance(source, dict)
                else [read_export(*source, fields, self.selection)]
            )
        ]


@contextmanager
def discover_sources(
    paths: Sequence[Path],
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    frames: Sequence[FrameSource] = (),
) -> Iterator[DiscoveredSources]:
    """Classify `paths` and `frames`. Archive members can be read until the block ends.

    `include` and `exclude` are gitignore patterns for paths within a source, and for the titles
    and ids of lectures and modules. `include` restores what a default rule skips; `exclude` wins.
    When the block ends, the diagnostics name each pattern that matched nothing.
    """
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory. Check the path.")
    with ExitStack() as stack:
        stack.callback(clear_workbook_cache)
        scanner = _SourceScanner(stack, Selection(include, exclude))
        distinct_paths = list({path.resolve(): path for path in paths}.values())
        sources: list[Path | FrameSource] = [*distinct_paths, *frames]
        for source in sources:
            if isinstance(source, Path) and source.is_dir():
                scanner.add_directory(source)
            else:
                scanner.add_file(source, is_alone=len(sources) == 1)
        scanner.add_named_documents()
        yield scanner.discovered
        scanner.discovered.selection.report_unmatched(scanner.discovered.diagnostics)


class _SourceScanner:
    def __init__(self, stack: ExitStack, selection: Selection) -> None:
        self.discovered = DiscoveredSources(selection=selection)
        self._selection = selection
        self._stack = stack
        self._tables: dict[object, TableFiles] = {}
        self._documents: list[Path] = []
        self._metadata_tables: list[Path] = []
        self._logs: set[Path] = set()

    def add_file(self, path: Path | FrameSource, is_alone: bool) -> None:
        if self._selection.is_excluded(path.name):
            name = normalize_file_name(path.name)
            self.discovered.diagnostics.report_skipped(name, f"skipped 1 file {EXCLUDED}")
        elif isinstance(path, FrameSource):  # each frame is a source of its own
            self._add_table(path, path.name.partition(".")[0], path, is_alone)
        elif is_archive(path.name):
            self.discovered.archives.append(path)
            self._add_source(open_archive(path, self._stack), depth=1)
        elif self._add_corrections(path, is_named=True):
            return
        elif is_mediawiki_export(path):
            self._add_dump(path)
        elif self._add_log(path):
            return
        elif (table := detect_table_kind(path)) in ("train", "lectures") and is_metadata_table(
            path
        ):
            self._metadata_tables.append(path)
        elif table:
            self._add_table(path.absolute().parent.resolve(), table, path, is_alone)
        else:
            self._documents.append(path)

    def add_directory(self, directory: Path) -> None:
        files = [path for path in sorted(directory.iterdir()) if path.is_file()]
        files = [path for path in files if not is_system_file(path.name)]
        excluded = [path for path in files if self._selection.is_excluded(path.name)]
        files = [path for path in files if path not in excluded and not self._add_corrections(path)]
        # Unreviewed guesses must not come back as the user's labels.
        own_outputs = list(filter(OutputGuard("prerequisites").owns_file, files))
        files = [path for path in files if path not in own_outputs]
        skip_report = SkipReport(directory.resolve().name)
        for path in own_outputs:
            skip_report.record_skip("file", OWN_OUTPUT, normalize_file_name(path.name))
        self.discovered.diagnostics.extend(skip_report)
        example_files = [path for path in files if is_example_name(path.name)]
        if example_files and _is_course_directory(directory):
            files = [
                path
                for path in files
                if path not in example_files or self._selection.is_included(path.name)
            ]
        dumps = list(filter(is_mediawiki_export, files))
        for dump in dumps:
            self._add_dump(dump)
        other_files = [path for path in files if path not in dumps and not self._add_log(path)]
        tables = detect_tables(other_files)
        is_graph = "train" in tables and not _is_course_directory(directory)
        if dumps or is_graph or "lectures" in tables:  # complete, subdirectories are ignored
            self._add_tables(directory.resolve(), tables)
            self._report_unread_files(other_files, tables)
            self._report_ignored_siblings(directory, other_files, excluded)
        else:
            bundle = open_directory(directory)
            for path in own_outputs:
                bundle.files.pop(normalize_file_name(path.name), None)
            self._add_source(bundle, depth=0, tables=tables, key=directory.resolve())

    def add_named_documents(self) -> None:
        """Add the documents that were named individually as one course."""
        if self._metadata_tables and not self._documents:
            raise InputError(
                f"{self._metadata_tables[0]}: gives the titles or addresses of other files. "
                "Put it in the directory of those files, and give only that directory."
            )
        if not self._documents:
            return
        self._documents += self._metadata_tables
        paths = [Path(os.path.abspath(path)) for path in self._documents]  # noqa: PTH100
        root = Path(os.path.commonpath([path.parent for path in paths]))
        files = {
            normalize_file_name(path.relative_to(root).as_posix()): create_source_file(
                path, normalize_file_name(str(given_path))
            )
            for path, given_path in zip(paths, self._documents, strict=True)
        }
        self.discovered.sources.append(
            (NAMED_DOCUMENTS, Bundle(str(root), normalize_file_name(root.name), files))
        )

    def _add_source(
        self, bundle: Bundle, depth: int, tables: TableFiles | None = None, key: object = None
    ) -> None:
        """Add the exports, tables, logs or documents in a directory or an archive."""
        skip_report = SkipReport(Path(bundle.display_path).name or bundle.name)
        bundle = bundle.select_files(
            path
            for path, file in bundle.files.items()
            if self._selection.is_excluded(path)
            or not self._add_corrections(file, is_nested="/" in path)
        )
        unfiltered, withheld = bundle, self._find_withheld_files(bundle)
        bundle = bundle.select_files(path for path in bundle.files if path not in withheld)
        file_count, bundle = len(bundle.files), self._add_logs(bundle, at_top=True)
        has_logs = len(bundle.files) < file_count
        top_files = [file for path, file in bundle.files.items() if "/" not in path]
        tables = detect_tables(top_files) if tables is None else tables
        is_complete = "lectures" in tables or (
            "train" in tables and not is_course_repository(bundle)
        )
        if not is_complete:
            tables = drop_unrelated_tables(tables, bundle)
        table_names = {file.name for files in tables.values() for file in files}
        for path in bundle.external_paths:
            if path not in table_names:
                skip_report.record_skip("link", "leading out of the source", path)
        remainder = bundle.select_files(path for path in bundle.files if path not in table_names)
        source_count = len(self.discovered.sources)
        if not is_complete:
            remainder = self._add_exports(remainder, depth, may_be_tables=not tables)
            remainder = self._add_archives(remainder, depth, has_tables=bool(tables))
            file_count, remainder = len(remainder.files), self._add_logs(remainder, at_top=False)
            has_logs |= len(remainder.files) < file_count
        has_exports = len(self.discovered.sources) > source_count
        is_included = any(map(self._selection.is_included, remainder.files))
        if not is_complete and (is_included or DIRECTORY_READER.detect(remainder)):
            # An excluded page may still hold a table of contents, so the reader skips it itself.
            restored = {
                path: unfiltered.files[path] for path in withheld if withheld[path] != OWN_OUTPUT
            }
            withheld = {path: reason for path, reason in withheld.items() if path not in restored}
            self.discovered.sources.append(
                (DIRECTORY_READER, replace(remainder, files=remainder.files | restored))
            )
        else:
            for path, file in remainder.files.items():
                if has_exports or "/" in path or is_lecture(path) or not tables:
                    skip_report.record_skip("file", "outside any course or table", path)
                else:
                    self._report_unread_files([file], tables)
        for path, reason in withheld.items():
            skip_report.record_skip("file", reason, path)
        if len(self.discovered.sources) > source_count:  # test.csv is then some exercise's data
            for name in tables.keys() - SCHEMAS.keys():
                for data_file in tables.pop(name):
                    skip_report.record_skip("file", DATA, data_file.name)
        elif not (tables or has_logs):
            raise InputError(
                f"{bundle.display_path}: holds no table, course export, "
                "captions or documents that a "
                "graph can be built from. Add lectures.csv (id, course, title), concepts.csv "
                "(name) or train.tsv (head, relation, tail)."
                + "".join(f" ({diagnostic})" for diagnostic in skip_report)
            )
        self._add_tables(key or bundle.display_path, tables)
        self.discovered.diagnostics.extend(skip_report)

    def _find_withheld_files(self, bundle: Bundle) -> dict[str, str]:
        """Return the files that must not be taken for a table, log or export, with the reasons."""
        export_directories = _map_export_directories(bundle)
        outside = bundle.select_files(
            path for path in bundle.files if path not in export_directories
        )
        withheld = {
            path: reason
            for path, reason in find_auxiliary_files(outside).items()
            if not self._selection.is_included(path)
        }
        # A pattern names a whole export, or its lectures and modules, but not its single files.
        for path in bundle.files:
            directory = export_directories.get(path) if "/" in path else None
            if self._selection.is_excluded(path if directory is None else directory):
                withheld[path] = EXCLUDED
        return withheld

    def _add_exports(self, bundle: Bundle, depth: int, may_be_tables: bool) -> Bundle:
        """Add the exports at any level of a bundle, and return the files that are in none."""
        if reader := detect_course_reader(bundle):
            self.discovered.sources.append((reader, bundle))
            return bundle.select_files(())
        top_files = {path: file for path, file in bundle.files.items() if "/" not in path}
        if may_be_tables and "lectures" in find_named_tables(list(top_files.values())):
            self._add_source(bundle, depth)
            return bundle.select_files(())
        remaining_paths = list(top_files)
        for name, directory in sorted(bundle.split_subdirectories().items()):
            unclaimed = self._add_exports(directory, depth, may_be_tables)
            remaining_paths += [f"{name}/{path}" for path in unclaimed.files]
        return bundle.select_files(remaining_paths)

    def _add_archives(self, bundle: Bundle, depth: int, has_tables: bool) -> Bundle:
        """Add the archives in a bundle as sources, and return the other files."""
        # Beside documents or tables, an archive is as often code, data or a backup as a course.
        exports_only = has_tables or DIRECTORY_READER.detect(bundle)
        opened_paths = set()
        for path, file in bundle.files.items():
            if not is_archive(path) or (
                exports_only and "/" in path and not _has_course_suffix(path)
            ):
                continue
            if depth >= MAX_NESTED_ARCHIVES:
                raise InputError(
                    f"{file}: is an archive within {depth} others. Unpack the outer ones first."
                )
            try:
                nested = open_archive(file, self._stack)
            except InputError:
                if exports_only and not _has_course_suffix(path):
                    continue
                raise
            if not exports_only or detect_course_reader(nested):
                self._add_source(nested, depth + 1)
                self.discovered.archives.append(get_local_path(file))
                opened_paths.add(path)
        return bundle.select_files(path for path in bundle.files if path not in opened_paths)

    def _add_table(self, key: object, table: str, file: File, is_alone: bool) -> None:
        # A single file is the whole graph, whatever its name.
        is_whole_graph = is_alone and table in ("valid", "test")
        self._add_tables(key, {"train" if is_whole_graph else table: [file]})

    def _add_tables(self, key: object, tables: TableFiles) -> None:
        if tables and key not in self._tables:
            self._tables[key] = {}
            self.discovered.sources.append(self._tables[key])
        for name, files in tables.items():
            existing_files = self._tables[key].setdefault(name, [])
            existing_files += [
                file for file in files if file.name not in (other.name for other in existing_files)
            ]

    def _add_logs(self, bundle: Bundle, at_top: bool) -> Bundle:
        """Add the logs at the top of a bundle, or else those below, and return the other files."""
        # In a directory of documents, xAPI statements may be a lesson's example.
        required_word = "log" if not at_top and DIRECTORY_READER.detect(bundle) else ""
        return bundle.select_files(
            path
            for path, file in bundle.files.items()
            if at_top == ("/" in path)
            or required_word not in path.lower()
            or not self._add_log(file)
        )

    def _add_log(self, file: File) -> bool:
        """Add `file` if it is a log, and return whether it is."""
        log_format = detect_log_format(file)
        if log_format and (real_path := get_local_path(file).resolve()) not in self._logs:
            self._logs.add(real_path)
            self.discovered.logs[file] = log_format
        return log_format is not None

    def _add_corrections(self, file: File, is_named: bool = False, is_nested: bool = False) -> bool:
        """Add `file` if it is a corrections table, and return whether it is."""
        if not is_corrections_table(file, is_nested):
            return False
        tables, path = self.discovered.corrections, Path(str(file)).resolve()
        file = next((other for other in tables if Path(str(other)).resolve() == path), file)
        is_default = is_named or (has_default_name(file) and not is_nested)
        tables[file] = is_default or tables.get(file, False)
        return True

    def _add_dump(self, path: Path) -> None:
        if not any(map(path.samefile, self.discovered.dumps)):
            self.discovered.dumps.append(path)

    def _report_ignored_siblings(
        self, directory: Path, files: Sequence[Path], excluded: Sequence[Path]
    ) -> None:
        skip_report = SkipReport(directory.resolve().name)
        for path in excluded:
            skip_report.record_skip("file", EXCLUDED, normalize_file_name(path.name))
        reason = "beside the tables or dump, and read only if named"
        for path in files:
            if not looks_like_table(path) and is_lecture(path.name):
                skip_report.record_skip("document", reason, normalize_file_name(path.name))
        for path in sorted(directory.iterdir()):
            if path.is_dir() and not is_system_file(path.name):
                skip_report.record_skip("folder", reason, normalize_file_name(path.name))
        self.discovered.diagnostics.extend(skip_report)

    def _report_unread_files(self, files: Sequence[File], tables: TableFiles) -> None:
        table_names = {file.name for group in tables.values() for file in group}
        for file in files:
            if file.name not in table_names and looks_like_table(file):
                message = "not read, as no table has this name and format"
                self.discovered.diagnostics.report_skipped(file.name, message)


def _map_export_directories(bundle: Bundle, prefix: str = "") -> dict[str, str]:
    """Return, for each file that belongs to an export, the export's directory."""
    if detect_course_reader(bundle):
        return {prefix + path: prefix for path in bundle.files}
    return {
        path: directory
        for name, child in bundle.split_subdirectories().items()
        for path, directory in _map_export_directories(child, f"{prefix}{name}/").items()
    }


def _is_course_directory(directory: Path) -> bool:
    try:
        return is_course_repository(open_directory(directory))
    except InputError:  # A graph's directory may have subdirectories that cannot be listed.
        return False


def _has_course_suffix(archive: str) -> bool:
    return get_suffix(archive) in (".imscc", ".mbz")
