"""Selection of the corrections tables that a build applies."""

from pathlib import Path

from kg.correction_rows import Correction
from kg.errors import InputError
from kg.io.files import File
from kg.readers.bundles import normalize_file_name
from kg.readers.discovery import DiscoveredSources
from kg.readers.tabular.corrections import read_corrections
from kg.readers.tabular.source_tables import make_unique_name


def read_correction_tables(
    discovered: DiscoveredSources, given: File | None
) -> dict[str, list[Correction]]:
    """Read `given`, or else the sources' default tables, and report the tables that are left out.

    Returns the rows of each table by its file name.
    """
    files = [file for file, is_default in discovered.corrections.items() if is_default]
    files = files if given is None else [given]
    if files and not (discovered.sources or discovered.dumps or discovered.logs):
        raise InputError(f"{files[0]}: is a corrections table. Name the course as a source too.")
    if files and discovered.get_triple_tables():
        raise InputError(
            f"{files[0]}: corrections apply to a catalogue, but the sources are triples. "
            "Edit the triples instead, and omit the table."
        )
    applied_paths = {Path(str(file)).resolve() for file in files}
    for file in discovered.corrections:
        if Path(str(file)).resolve() not in applied_paths:
            discovered.diagnostics.report_skipped(
                normalize_file_name(file.name),
                "is a corrections table, and is not applied. Pass it as the corrections option"
                + (f", or move its rows to {files[0].name}" if files else ""),
            )
    name_counts: dict[str, int] = {}
    return {
        make_unique_name(normalize_file_name(file.name), name_counts): read_corrections(file)
        for file in files
    }
