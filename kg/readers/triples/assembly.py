"""Assembly of a general graph's nodes, edges, weights and splits from its files."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from kg.construction.splits import split_edges
from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.graph import HELD_OUT_SPLITS, Graph, Split, assign_type_ranges
from kg.io.files import File
from kg.readers.tabular.cells import normalize_spelling
from kg.readers.triples.edge_lists import MAX_WEIGHT
from kg.readers.triples.loading import SPLIT_TABLES, GraphFiles
from kg.readers.triples.nodes import collect_nodes, resolve_id_spaces
from kg.readers.triples.rdf import select_node_literals
from kg.readers.triples.roles import TRIPLE
from kg.utils.arrays import Floats, Ints
from kg.utils.text import format_count, format_examples


def read_triples(paths: Mapping[str, Sequence[File]], seed: int = 0) -> Graph:
    """Read the files in `paths`, keyed by table name, and draw the splits that are missing."""
    training_paths = [*paths.get("train", ()), *paths.get("edges", ())]
    if not training_paths:
        raise InputError(
            f"{next(iter(paths.values()))[0]}: there is no train table beside it. "
            "Add train.tsv, with a head, a relation and a tail on each line."
        )
    diagnostics = Diagnostics()
    files = GraphFiles(paths, diagnostics)
    if not any(map(len, files.edge_frames)):
        raise InputError(f"{training_paths[0]}: has no edge between two nodes. Add the edges.")
    triples, sheets, spaces = resolve_id_spaces(
        pl.concat(files.edge_frames, how="diagonal"), files.entity_sheets
    )
    defaults = [] if spaces is None else [spaces]
    if files.literal_frames:
        defaults.append(select_node_literals(pl.concat(files.literal_frames)))
    nodes = collect_nodes(triples, sheets, defaults, diagnostics)

    file_names = [path.name for name in SPLIT_TABLES for path in paths.get(name, ())]
    source = ", ".join(file_names[:3]) + (", ..." if len(file_names) > 3 else "")
    relations = triples["relation"].unique().sort()
    normalized = pl.Series(list(map(normalize_spelling, relations)))
    if similar := relations.filter(normalized.is_duplicated()).to_list():
        diagnostics.report_doubtful(
            source,
            f"relations that are spelled nearly alike were kept apart: {format_examples(similar)}",
        )
    indexed_triples = triples.select(
        pl.col("head").cast(pl.Enum(nodes["id"])).to_physical().cast(pl.Int32),
        pl.col("relation").cast(pl.Enum(relations)).to_physical().cast(pl.Int32),
        pl.col("tail").cast(pl.Enum(nodes["id"])).to_physical().cast(pl.Int32),
        "split",
        pl.col("^weight$").fill_null(1),
    )
    del files, triples
    edges, weights, splits = _merge_duplicates(indexed_triples, source, diagnostics)

    provided_splits = {split for name, split in SPLIT_TABLES.items() if name in paths}
    drawn_splits = tuple(split for split in HELD_OUT_SPLITS if split not in provided_splits)
    is_training = splits == Split.TRAIN
    if not is_training.any():
        raise InputError(
            f"{training_paths[0]}: every triple is also held out. Use disjoint splits."
        )
    if drawn_splits:
        splits[is_training] = split_edges(edges[is_training], seed, drawn_splits)
    _report_unseen_nodes(edges, splits, len(nodes), source, diagnostics)
    return Graph(
        types=assign_type_ranges(
            dict(nodes.group_by("type", maintain_order=True).len().iter_rows())
        ),
        ids=nodes["id"].to_list(),
        names=nodes["name"].to_list(),
        texts=nodes["text"].to_list(),
        relations=relations.to_list(),
        edges=edges,
        weights=weights,
        splits=splits,
        notes=diagnostics.format_notes(),
        drawn_splits=drawn_splits,
    )


def _merge_duplicates(
    indexed_triples: pl.DataFrame, source: str, diagnostics: Diagnostics
) -> tuple[Ints, Floats, Ints]:
    """Sort and deduplicate triples. Each keeps its last split, and its total weight there."""
    is_weighted = "weight" in indexed_triples.columns
    ordered = indexed_triples.sort(*TRIPLE, "split")
    if is_weighted:
        total = pl.col("weight").sum().over(*TRIPLE, "split")
        ordered = ordered.with_columns(total.clip(-MAX_WEIGHT, MAX_WEIGHT))
    repeated = pl.all_horizontal(pl.col(TRIPLE) == pl.col(TRIPLE).shift(-1)).fill_null(False)
    leaked = repeated & (pl.col("split") != pl.col("split").shift(-1))
    repeat_count, leak_count = ordered.select(repeats=repeated.sum(), leaks=leaked.sum()).row(0)
    if repeat_count > leak_count:
        action = "summed the weights of" if is_weighted else "skipped"
        diagnostics.report_skipped(
            source, f"{action} {format_count(repeat_count - leak_count, 'repeated triple')}"
        )
    if leak_count:
        diagnostics.report_skipped(
            source,
            f"{format_count(leak_count, 'triple')} stood in two splits, and stayed only in the "
            "later of train, valid and test",
        )
    unique_triples = ordered.filter(~repeated)
    weights = np.array(unique_triples["weight"] if is_weighted else [], np.float32)
    return (
        unique_triples.select(TRIPLE).to_numpy(order="c"),
        weights,
        unique_triples["split"].to_numpy(writable=True),
    )


def _report_unseen_nodes(
    edges: Ints, splits: Ints, node_count: int, source: str, diagnostics: Diagnostics
) -> None:
    seen = np.zeros(node_count, bool)
    seen[edges[splits == Split.TRAIN, ::2]] = True
    if seen.all():
        return
    affected_count = int((~seen[edges[splits == Split.TEST, ::2]]).any(axis=1).sum())
    diagnostics.report_doubtful(
        source,
        f"{format_count(int((~seen).sum()), 'node')} in no training triple, "
        f"which affects {format_count(affected_count, 'test triple')}",
    )
