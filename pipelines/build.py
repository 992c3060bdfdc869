"""``kg build``: discover -> read -> merge once -> mine -> correct -> derive -> save."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from h5py import is_hdf5

from kg.catalogue import Catalogue
from kg.correction_rows import Correction
from kg.corrections.tables import read_correction_tables
from kg.errors import InputError
from kg.graph import Graph, ImplicitRule, OntologySelection
from kg.graph_file import save_graph
from kg.io.atomic import check_export_complete
from kg.io.files import PathLike
from kg.io.output_guard import OutputGuard
from kg.ontology.loading import read_ontology_files
from kg.readers.assembly import MergedSources
from kg.readers.discovery import DiscoveredSources, discover_sources
from kg.readers.logs.catalogue import add_logged_lectures, add_logged_views
from kg.readers.logs.histories import LogCollection
from kg.readers.tabular.records import FrameSource
from kg.readers.triples import read_triples
from kg.utils.forks import require_polars_pool
from kg.utils.progress import Progress, ignore_progress


def build(
    sources: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    frames: Sequence[FrameSource] = (),
    implicit: ImplicitRule | None = None,
    seed: int = 0,
    fields: Sequence[str] = (),
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    mine: int | None = None,
    corrections: PathLike | FrameSource | None = None,
    ontology: PathLike | Sequence[PathLike] = (),
    builtin_ontology: bool = True,
    wikipedia: str | None = None,
    contact: str = "",
    translate_to: str | None = None,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> Graph:
    """Build the graph of directories, archives and files, and write it to `output` if given.

    `frames` are data frames that are read after `sources`.
    `fields` are the fields of study to take from MOOCCube.
    `include` and `exclude` are gitignore patterns for paths, and for the titles and ids of lectures
    and modules. `include` restores what a default rule skips; `exclude` takes precedence.
    `mine` is the maximum number of concepts to mine from lectures whose source lists none; if it
    is None, the limit depends on the amount of text.
    `corrections` is a table of action, subject and object, which is applied after mining. By
    default it is the table named ``corrections`` at the top of a source, if there is one.
    `ontology` names subject files that extend the built-in ontology, or without `builtin_ontology`
    replace it. The graph stores them.
    `wikipedia` is the URL of a MediaWiki API that enriches the concepts; `contact` is sent to it.
    `translate_to` is the API URL of a wiki in the language to translate the concepts into.
    `force` replaces an `output` that was edited or is not a graph.
    """
    paths, ontology_paths = _list_paths(sources), _list_paths(ontology)
    require_polars_pool("build()")
    if not paths and not frames:
        raise InputError("No source was given. Name a directory or a file to build from.")
    for path in paths:
        check_export_complete(path if path.is_dir() else path.parent)
    selection = read_ontology_files(ontology_paths, builtin_ontology)
    if isinstance(corrections, str | os.PathLike):
        corrections = Path(corrections)
    with discover_sources(paths, include, exclude, frames) as discovered:
        if output is not None:
            # A course's directory may hold the graph of its last build, which is never an input.
            files = [path for path in paths if path.is_file()]
            inputs = files if is_hdf5(output) else discovered.list_input_files()
            option_files = [p for p in (*ontology_paths, corrections) if isinstance(p, Path)]
            OutputGuard("graph", force).check_file(output, [*inputs, *option_files])
        _validate_options(discovered, fields, wikipedia, translate_to)
        correction_tables = read_correction_tables(discovered, corrections)
        if triple_tables := discovered.get_triple_tables():
            if discovered.dumps or wikipedia is not None:
                raise InputError(
                    f"{next(iter(triple_tables.values()))[0]}: is read as a general graph, which "
                    "has no concepts for Wikipedia to fill in. Name a concept list concepts.csv."
                )
            graph = read_triples(triple_tables, seed)
        else:
            from kg.construction.edges import build_catalogue_graph  # scipy is slow to import

            logs = LogCollection(discovered.logs) if discovered.logs else None
            # A dump may supply the concepts, so they are corrected after it is read.
            early_tables = {} if discovered.dumps else correction_tables
            catalogue = _read_catalogue(discovered, logs, fields, mine, selection, early_tables)
            catalogue = add_logged_views(catalogue, logs)
            if discovered.dumps or wikipedia is not None:
                from kg.wikipedia.steps import enrich_from_api, enrich_from_dump

                catalogue = (
                    enrich_from_dump(catalogue, discovered.dumps, progress)
                    if wikipedia is None
                    else enrich_from_api(catalogue, wikipedia, contact, translate_to, progress)
                )
            if discovered.dumps:
                catalogue = _correct_catalogue(catalogue, correction_tables, lambda same: same)
            graph = build_catalogue_graph(catalogue, implicit or ImplicitRule(), seed)
    graph = replace(graph, notes=[*discovered.diagnostics.format_notes(), *graph.notes])
    if output is not None:
        save_graph(graph, output)
    return graph


def _list_paths(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    return list(map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths))


def _validate_options(
    discovered: DiscoveredSources,
    fields: Sequence[str],
    wikipedia: str | None,
    translate_to: str | None,
) -> None:
    if translate_to is not None and wikipedia is None:
        raise InputError("translate_to needs wikipedia, the API in the concepts' language.")
    if discovered.dumps and wikipedia is not None:
        raise InputError(
            f"{discovered.dumps[0]}: is a dump, and wikipedia={wikipedia!r} is given too. "
            "Choose one."
        )
    if fields and not any(reader.has_fields for reader, _ in discovered.exports):
        raise InputError(
            f"fields={list(fields)} selects among MOOCCube's fields, but no source is MOOCCube."
        )


def _read_catalogue(
    discovered: DiscoveredSources,
    logs: LogCollection | None,
    fields: Sequence[str],
    mine: int | None,
    ontology: OntologySelection,
    correction_tables: Mapping[str, Sequence[Correction]],
) -> Catalogue:
    """Read, merge, mine and correct. The raw tables, the largest objects, are freed on return."""
    from kg.construction.edges import tag_untagged_lectures  # scipy is slow to import

    if mine is not None and mine < 0:
        raise InputError(f"mine must be >= 0, got {mine}. Use 0 to mine no concepts.")
    merged = MergedSources(add_logged_lectures(discovered.read_sources(fields), logs))
    curriculum = replace(merged.catalogue.curriculum, ontology=ontology)
    catalogue = replace(merged.catalogue, curriculum=curriculum)
    if mine or (mine is None and not discovered.dumps):  # a dump's articles are a concept list
        if lecture_indices := merged.find_lectures_without_concepts():
            from kg.mining.step import add_mined_concepts

            catalogue = add_mined_concepts(catalogue, lecture_indices, mine)
        elif mine:
            raise InputError(
                f"mine={mine} is for lectures that come with no concepts or tags, and there are "
                "none. Omit it, or remove the concept list."
            )
    catalogue = _correct_catalogue(catalogue, correction_tables, merged.add_labels_and_views)
    return tag_untagged_lectures(catalogue)


def _correct_catalogue(
    catalogue: Catalogue,
    tables: Mapping[str, Sequence[Correction]],
    add_labels: Callable[[Catalogue], Catalogue],
) -> Catalogue:
    if not tables:
        return add_labels(catalogue)
    from kg.corrections.step import apply_corrections

    return apply_corrections(catalogue, tables, add_labels)
