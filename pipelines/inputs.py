"""Resolve pipeline inputs, which are either objects or file paths."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kg.correction_rows import remap_labels
from kg.errors import InputError
from kg.graph import CONCEPT, CourseGraph, Graph, require_course_graph
from kg.graph_file import load_graph, read_graph
from kg.io.files import File, PathLike, SourceFile
from kg.io.hdf5 import get_source_paths, open_for_reading
from kg.table import EmbeddingTable, load_table, read_table

if TYPE_CHECKING:
    from kg.readers.tabular.labels import Labels

type GraphLike = Graph | PathLike
type TableLike = EmbeddingTable | PathLike
type FileLike = PathLike | SourceFile  # a data frame is passed as a SourceFile
type LabelPaths = FileLike | Sequence[PathLike] | None  # None selects the graph's own labels
type TablesLike = TableLike | Sequence[TableLike] | Mapping[str, TableLike]


def load_graph_or_table(path: PathLike) -> Graph | EmbeddingTable:
    """Load the graph or the table at `path`."""
    with open_for_reading(path) as file:
        return read_graph(file) if file.attrs["kind"] == "graph" else read_table(file)


def resolve_file(file: FileLike) -> File:
    """Return `file` in the form that the readers take."""
    return file if isinstance(file, SourceFile) else Path(file)


def resolve_graph(graph: GraphLike) -> Graph:
    """Return `graph`, loading it if it is a path."""
    return graph if isinstance(graph, Graph) else load_graph(graph)


def resolve_table(table: TableLike, graph: Graph) -> EmbeddingTable:
    """Return `table`, loading it if it is a path, and check that it was trained on `graph`."""
    if not isinstance(table, EmbeddingTable):
        return load_table(table, graph)
    if table.graph_fingerprint != graph.fingerprint:
        raise InputError("The table was trained on another graph. Run pretrain on this one.")
    return table


def resolve_labels(paths: LabelPaths, graph: Graph, name: str) -> Labels:
    """Read the labels at `paths`, where a later file overrides an earlier one.

    If `paths` is None, return the graph's own labels. Errors refer to the graph as `name`.
    The verdicts of a corrections table are not included, as they are no sample to train on.
    """
    from kg.readers.tabular.labels import Labels  # polars is slow to import

    graph = require_course_graph(graph, name)
    curriculum = graph.curriculum
    if paths is None:
        return Labels(curriculum.prerequisites, curriculum.skipped_labels, [])
    labels_by_file = []
    for path in [paths] if isinstance(paths, str | os.PathLike | SourceFile) else paths:
        labels_by_file.append(file_labels := _read_graph_labels(resolve_file(path), graph))
        if file_labels.unknown_row_count and not len(file_labels.rows):
            raise InputError(
                f"{path}: no label is about two of the graph's concepts; "
                f"{file_labels.warnings[0]}. "
                "Refer to concepts by id or name."
            )
    rows = np.concatenate(
        [*(file_labels.rows for file_labels in labels_by_file[::-1]), curriculum.prerequisites[:0]]
    )
    source_ids = np.repeat(
        np.arange(len(labels_by_file)), [len(file_labels.rows) for file_labels in labels_by_file]
    )[::-1]
    distinct = np.unique(rows[:, :2], axis=0, return_index=True)[1]
    return Labels(
        rows[distinct],
        sum(file_labels.unknown_row_count for file_labels in labels_by_file),
        [note for file_labels in labels_by_file for note in file_labels.warnings],
        source_ids[distinct],
    )


def _read_graph_labels(file: File, graph: CourseGraph) -> Labels:
    """Read a label file, which may name a concept as it was before a rename or a merge."""
    from kg.readers.tabular.labels import read_labels

    ids, names = (column[graph.get_node_slice(CONCEPT)] for column in (graph.ids, graph.names))
    if not (former_names := graph.curriculum.corrections.former_names):
        return read_labels(file, ids, names)
    indices, current = {id_: i for i, id_ in enumerate(ids)}, set(map(str.casefold, ids + names))
    former_indices = {
        spelling.casefold(): indices[id_]
        for spelling, id_ in former_names.items()
        if spelling.casefold() not in current and id_ in indices
    }
    labels = read_labels(file, [*ids, *former_indices], names)
    new_indices = np.array([*range(len(ids)), *former_indices.values()])
    return replace(labels, rows=remap_labels(labels.rows, new_indices))


def format_label_source(paths: LabelPaths, graph: Graph) -> str:
    """Return the names of the label files; if `paths` is None, the name of the graph's file."""
    if paths is None:
        paths = get_source_paths(graph)[:1] or ["the graph"]
    path_list = [paths] if isinstance(paths, str | os.PathLike | SourceFile) else paths
    return ", ".join(resolve_file(path).name for path in path_list)


def resolve_named_tables(tables: TablesLike, graph: Graph) -> list[tuple[str, EmbeddingTable]]:
    """Resolve `tables`, and name each by its key, its path, or else its method."""
    if isinstance(tables, Mapping):
        return [(name, resolve_table(table, graph)) for name, table in tables.items()]
    table_list = [tables] if isinstance(tables, EmbeddingTable | str | os.PathLike) else tables
    return [
        (
            table.method if isinstance(table, EmbeddingTable) else str(table),
            resolve_table(table, graph),
        )
        for table in table_list
    ]


def get_display_name(graph: GraphLike) -> str:
    """Return the name by which messages refer to `graph`."""
    return "The graph" if isinstance(graph, Graph) else str(graph)


def collect_input_paths(*inputs: object) -> list[PathLike]:
    """Collect the paths among `inputs`, and the source paths of stored graphs and tables."""
    return [
        path
        for item in inputs
        for path in ([item] if isinstance(item, str | os.PathLike) else get_source_paths(item))
    ]
