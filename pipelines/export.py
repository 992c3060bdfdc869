"""``kg export``: conversion of a graph or an embedding table to another format."""

import filecmp
import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from encoders.engine.config import Comparator, Operator
from encoders.pbg import files as pbg_files
from encoders.registry import load_table_method
from encoders.scoring_formula import describe_scoring
from kg.errors import InputError
from kg.exports import pyg, vectors
from kg.graph import Graph, Split, require_course_graph
from kg.io.atomic import StagingDirectory, translate_write_errors
from kg.io.files import PathLike
from kg.io.output_guard import OutputGuard
from kg.table import EmbeddingTable
from pipelines.inputs import (
    collect_input_paths,
    load_graph_or_table,
    resolve_graph,
    resolve_table,
)

_PBG_SCORER = Operator.TRANSLATE, Comparator.DISTANCE  # what the exported config declares


@dataclass(frozen=True)
class ExportContext:
    """The destination and options of one export."""

    source_name: str  # for messages
    output: Path
    inputs: list[PathLike]
    typed: bool
    companion: Graph | EmbeddingTable | PathLike | None
    guard: OutputGuard


@dataclass(frozen=True)
class ExportFormat:
    """A format's writers (None for an unsupported input kind) and the options that it accepts."""

    write_graph: Callable[[Graph, ExportContext], None] | None = None
    write_table: Callable[[EmbeddingTable, ExportContext], None] | None = None
    supports_typed: bool = False
    supports_companion: bool = False
    is_file: bool = False  # otherwise a directory


def export(
    source: Graph | EmbeddingTable | PathLike,
    output: PathLike,
    *,
    to: str,
    typed: bool = False,
    companion: Graph | EmbeddingTable | PathLike | None = None,
    force: bool = False,
) -> None:
    """Write a graph or an embedding table to `output` in the format `to`, from `EXPORT_FORMATS`.

    `companion` is a table's graph, for the names, or a graph's table, for the vectors.
    For PBG, a graph and its table can share a directory, and `typed` preserves node types.
    `force` replaces files that were edited, or that this format's export did not write.
    """
    if not (export_format := EXPORT_FORMATS.get(to)):
        raise InputError(f"to must be one of {', '.join(EXPORT_FORMATS)}, got {to!r}.")
    if typed and not export_format.supports_typed:
        raise InputError(f"Format {to!r} does not support the option typed. Omit it.")
    if companion and not export_format.supports_companion:
        raise InputError(f"Format {to!r} takes no companion graph or table. Omit it.")
    name, inputs = "The input", collect_input_paths(source, companion)
    guard = OutputGuard("export" if to == "catalogue" else to, force)
    if export_format.is_file:
        guard.check_file(output, inputs)
    if not isinstance(source, Graph | EmbeddingTable):
        name, source = str(source), load_graph_or_table(source)
    context = ExportContext(name, Path(output).resolve(), inputs, typed, companion, guard)
    if isinstance(source, Graph) and export_format.write_graph:
        export_format.write_graph(source, context)
    elif isinstance(source, EmbeddingTable) and export_format.write_table:
        export_format.write_table(source, context)
    else:
        actual, expected = ("graph", "table") if isinstance(source, Graph) else ("table", "graph")
        raise InputError(f"{name}: format {to!r} takes a {expected}, got a {actual}.")


def _export_graph_to_catalogue(graph: Graph, context: ExportContext) -> None:
    from kg.exports.catalogue import write_catalogue

    require_course_graph(graph, context.source_name)
    with context.guard.write_directory(context.output, context.inputs) as staging:
        write_catalogue(graph, staging.path)
        _remove_stale_tables(staging, context)


def _export_graph_to_triples(graph: Graph, context: ExportContext) -> None:
    from kg.exports.graphs import write_triples

    with context.guard.write_directory(context.output, context.inputs, key="train.tsv") as staging:
        write_triples(graph, staging.path)
        _remove_stale_tables(staging, context)


def _remove_stale_tables(staging: StagingDirectory, context: ExportContext) -> None:
    """Mark earlier tables that have no successor as obsolete, since a build would read them too."""
    from kg.readers.table_detection import find_named_tables

    exported_names = context.guard.read_manifest(context.output)
    tables = find_named_tables(sorted(path for path in context.output.iterdir() if path.is_file()))
    names = [file.name for files in tables.values() for file in files]
    corrections_path = context.output / "corrections.csv"
    if corrections_path.is_file() and context.guard.owns_file(corrections_path):
        names.append(corrections_path.name)
    for name in names:
        if (staging.path / name).exists():
            continue
        if name not in exported_names:
            raise InputError(
                f"{context.output / name}: was not written by this export, and a build "
                "would mix the two, so nothing is written. Move it, or choose another directory."
            )
        staging.obsolete.append(name)


def _export_graph_to_graphml(graph: Graph, context: ExportContext) -> None:
    from kg.exports.graphs import write_graphml

    with context.guard.write_file(context.output) as path:
        write_graphml(graph, path)


def _export_graph_to_pyg(graph: Graph, context: ExportContext) -> None:
    if isinstance(context.companion, Graph):
        raise InputError("companion of a graph must be a table, got a graph.")
    table = resolve_table(context.companion, graph) if context.companion else None
    with context.guard.write_file(context.output) as path:
        pyg.write_pyg(graph, table, describe_scoring(table) if table else None, path)


def _export_graph_to_pbg(graph: Graph, context: ExportContext) -> None:
    from kg.construction.edges import build_training_graph

    dynamic = pbg_files.PbgLayout.create_dynamic(len(graph.ids), graph.relations)
    layout = pbg_files.PbgLayout.create_typed(graph) if context.typed else dynamic
    if not layout:
        raise InputError(
            f"{context.source_name}: a relation has several head or tail types, which PBG's "
            "typed relations do not support. Omit the option typed."
        )
    graph = build_training_graph(graph)
    with _stage_pbg_directory(
        context, layout, graph.ids, dependent_files=[pbg_files.VERSION_FILE]
    ) as directory:
        pbg_files.write_config(directory, layout.build_config(context.output, {}))
        pbg_files.write_edges(
            directory, layout, {split: graph.get_split_edges(split) for split in Split}
        )


def _export_table_to_pbg(table: EmbeddingTable, context: ExportContext) -> None:
    if table.relation_vectors is None or load_table_method(table).get_scorer() != _PBG_SCORER:
        raise InputError(
            f"{context.source_name}: a PBG checkpoint needs a TransE table, got method "
            f"{table.method!r}. Pretrain with method 'transe'."
        )
    if context.typed:
        raise InputError(
            f"{context.source_name}: a checkpoint has dynamic relations. Omit the option typed."
        )
    if table.settings.get("added_splits"):
        warnings.warn(
            f"{context.source_name}: was fine-tuned on the held-out edges, so PBG's evaluator "
            'overestimates it. To evaluate it there, pretrain with edges set to "train"',
            stacklevel=3,
        )
    layout = pbg_files.PbgLayout.create_dynamic(len(table.ids), table.relations)
    edges = [pbg_files.format_bucket_name(split, 0, 0) for split in Split]
    with _stage_pbg_directory(context, layout, table.ids, dependent_files=edges) as directory:
        settings = {"dimension": table.vectors.shape[1]}
        pbg_files.write_config(directory, layout.build_config(context.output, settings))
        pbg_files.write_checkpoint(directory, table.vectors, table.relation_vectors)


@contextmanager
def _stage_pbg_directory(
    context: ExportContext,
    layout: pbg_files.PbgLayout,
    ids: Sequence[str],
    dependent_files: list[str],
) -> Iterator[Path]:
    """Yield a staging directory that holds the entity names.

    Edges and checkpoint share these names, so a change invalidates `dependent_files`.
    """
    with context.guard.write_directory(
        context.output, context.inputs, key="config.json"
    ) as staging:
        pbg_files.write_names(staging.path, layout, ids)
        if (context.output / "config.json").exists() and not _has_same_files(
            staging, context.output
        ):
            staging.obsolete += dependent_files
        yield staging.path


def _has_same_files(staging: StagingDirectory, directory: Path) -> bool:
    names = [path.name for path in staging.path.iterdir()]
    return filecmp.cmpfiles(staging.path, directory, names, shallow=False)[0] == names


def _export_table_to_parquet(table: EmbeddingTable, context: ExportContext) -> None:
    with _stage_vector_file(table, context) as path:
        vectors.write_parquet(table, _get_node_names(table, context), path)
        if table.relations:
            relations = vectors.build_relation_table(table)
            vectors.write_parquet(relations, (), _get_sidecar_path(path, "relations"))


def _export_table_to_npy(table: EmbeddingTable, context: ExportContext) -> None:
    with _stage_vector_file(table, context, has_ids_file=True) as path:
        vectors.write_npy(table, _get_node_names(table, context), path)
        if table.relations:
            relations = vectors.build_relation_table(table)
            vectors.write_npy(relations, (), _get_sidecar_path(path, "relations", ".npy"))


def _export_table_to_word2vec(table: EmbeddingTable, context: ExportContext) -> None:
    with _stage_vector_file(table, context) as path:
        vectors.write_word2vec(table, path)
        if table.relations:
            relations = vectors.build_relation_table(table)
            vectors.write_word2vec(relations, _get_sidecar_path(path, "relations"))
        if table.biases is not None:
            biases = replace(table, vectors=table.biases[:, None])
            vectors.write_word2vec(biases, _get_sidecar_path(path, "biases"))


def _export_table_to_projector(table: EmbeddingTable, context: ExportContext) -> None:
    with context.guard.write_directory(
        context.output, context.inputs, key="vectors.tsv"
    ) as staging:
        vectors.write_projector(table, _get_node_names(table, context), staging.path)
        _write_scoring(table, staging.path / "scoring.json")
        names = "scoring.json", "relations.vectors.tsv", "relations.metadata.tsv"
        _remove_stale_sidecars(staging, context, [context.output / name for name in names])


@contextmanager
def _stage_vector_file(
    table: EmbeddingTable, context: ExportContext, has_ids_file: bool = False
) -> Iterator[Path]:
    """Yield a temporary path for the output. Files that are written beside it move with it."""
    output, guard = context.output, context.guard
    scoring_path = output.with_name(f"{output.name}.scoring.json")
    has_old_sidecars = scoring_path.is_file()
    if not (table.relations or has_ids_file or has_old_sidecars):
        with guard.write_file(output) as path:
            yield path
        return
    with (
        guard.write_directory(output.parent, context.inputs, key=output.name) as staging,
        translate_write_errors(output),
    ):
        yield staging.path / output.name
        _write_scoring(table, staging.path / scoring_path.name)
        if has_old_sidecars:
            relations_path = _get_sidecar_path(output, "relations", ".npy" * has_ids_file)
            sidecars = [relations_path, relations_path.with_suffix(".ids.json"), scoring_path]
            _remove_stale_sidecars(
                staging, context, [*sidecars, _get_sidecar_path(output, "biases")]
            )


def _get_sidecar_path(path: Path, label: str, suffix: str = "") -> Path:
    return path.with_name(f"{path.stem}.{label}{suffix or path.suffix}")


def _write_scoring(table: EmbeddingTable, path: Path) -> None:
    if table.relations:
        path.write_text(json.dumps(describe_scoring(table), indent=2), encoding="utf-8")


def _remove_stale_sidecars(
    staging: StagingDirectory, context: ExportContext, paths: Sequence[Path]
) -> None:
    """Mark an earlier model's unedited files as obsolete, if this export has no successor."""
    staging.obsolete += [
        path.name
        for path in paths
        if path.is_file()
        and not (staging.path / path.name).exists()
        and context.guard.owns_file(path)
    ]


def _get_node_names(table: EmbeddingTable, context: ExportContext) -> Sequence[str]:
    """Return the node names from the companion graph, or () without one."""
    if isinstance(context.companion, EmbeddingTable):
        raise InputError("companion of a table must be a graph, got a table.")
    if not context.companion:
        return ()
    graph = resolve_graph(context.companion)
    resolve_table(table, graph)
    return graph.names


EXPORT_FORMATS = {
    "catalogue": ExportFormat(write_graph=_export_graph_to_catalogue),
    "pbg": ExportFormat(
        write_graph=_export_graph_to_pbg, write_table=_export_table_to_pbg, supports_typed=True
    ),
    "pyg": ExportFormat(write_graph=_export_graph_to_pyg, supports_companion=True, is_file=True),
    "graphml": ExportFormat(write_graph=_export_graph_to_graphml, is_file=True),
    "triples": ExportFormat(write_graph=_export_graph_to_triples),
    "parquet": ExportFormat(
        write_table=_export_table_to_parquet, supports_companion=True, is_file=True
    ),
    "npy": ExportFormat(write_table=_export_table_to_npy, supports_companion=True, is_file=True),
    "projector": ExportFormat(write_table=_export_table_to_projector, supports_companion=True),
    "word2vec": ExportFormat(write_table=_export_table_to_word2vec, is_file=True),
}
