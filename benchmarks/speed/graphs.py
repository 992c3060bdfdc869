"""The link benchmark's graphs, as directories of plain text files that every system reads."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl

from kg.construction.edges import build_training_graph
from kg.construction.splits import split_edges
from kg.graph import Split
from kg.utils.arrays import Ints
from pipelines.build import build

NAMES = ("fb15k-237", "generated", "wn18rr", "codex-s", "openstax")
SPLITS = [split.name.lower() for split in Split]


def write_graph(name: str, data: Path, directory: Path) -> None:
    """Write ``train.tsv``, ``valid.tsv`` and ``test.tsv``, and for a typed graph its types."""
    directory.mkdir(parents=True)
    if name == "generated":
        edges = generate_edges(1_000_000, 10_000_000)
        _write_splits(
            pl.DataFrame(edges, orient="row"), split_edges(edges, 0), directory, max_count=2000
        )
    elif name == "openstax":
        graph = build_training_graph(build(data / name))
        types = pl.Series([kind for kind, nodes in graph.types.items() for _ in nodes])
        ids = pl.Series(np.arange(len(types))).cast(pl.String)
        pl.DataFrame({"id": ids, "type": types}).write_csv(directory / "entities.csv")
        heads, relations, tails = graph.edges.T
        named = pl.Series(graph.relations).gather(relations)
        _write_splits(pl.DataFrame({"h": heads, "r": named, "t": tails}), graph.splits, directory)
    else:
        for split in SPLITS:
            packed = (data / "triples" / name / f"{split}.tsv.gz").read_bytes()
            (directory / f"{split}.tsv").write_bytes(gzip.decompress(packed))


def generate_edges(nodes: int, count: int, relations: int = 50, seed: int = 0) -> Ints:
    """Return distinct edges between groups of 1,000 nodes, with a skewed degree distribution.

    Each relation leads from a group to the one a fixed number of places on.
    """
    rng, drawn = np.random.default_rng(seed), int(count * 1.02)
    groups = max(1, nodes // 1000)
    heads, kinds = np.arange(drawn) % nodes, rng.integers(relations, size=drawn)
    group = (heads + rng.integers(groups, size=relations)[kinds]) % groups
    tails = group + groups * (nodes // groups * rng.random(drawn) ** 4).astype(np.int64)
    keys = rng.permutation(np.unique((heads * relations + kinds) * nodes + tails))[:count]
    return np.column_stack([keys // nodes // relations, keys // nodes % relations, keys % nodes])


def _write_splits(
    triples: pl.DataFrame, splits: Ints, directory: Path, max_count: int | None = None
) -> None:
    for split, name in zip(Split, SPLITS, strict=True):
        rows = triples.filter(splits == split)
        rows = rows if split == Split.TRAIN else rows[:max_count]
        rows.write_csv(directory / f"{name}.tsv", separator="\t", include_header=False)
