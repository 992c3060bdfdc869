"""PyTorch-BigGraph's input and checkpoint files, written and read without PBG.

With dynamic relations, all nodes have one type and each relation has a translation for each side.
With typed relations, each has one type at each end and one translation, which moves the tail.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from encoders.pbg.config import PbgConfig
from kg.graph import Graph, Split
from kg.io.hdf5 import create_hdf5_file
from kg.utils.arrays import Floats, Ints, compute_offsets

VERSION_FILE = "checkpoint_version.txt"
_DYNAMIC_TYPE = "all"
_MIN_PARTITION_SIZE = 100  # nodes
_BLOCK_ELEMENTS = 2**22
_CONFIG_LOADER_TEMPLATE = """\
import json
from pathlib import Path


def get_torchbiggraph_config():
    return json.loads(Path({path!r}).read_text(encoding="utf-8"))
"""


@dataclass(frozen=True)
class PbgLayout:
    """PBG's entity types, and each relation's two end types unless relations are dynamic.

    The nodes of a type are assigned to its partitions round-robin.
    """

    types: Mapping[str, range]
    relations: Sequence[str]
    end_types: Sequence[tuple[str, str]] | None = None
    partitions: int = 1

    @classmethod
    def create_dynamic(cls, node_count: int, relations: Sequence[str]) -> PbgLayout:
        """Create a layout with one entity type and dynamic relations."""
        return cls({_DYNAMIC_TYPE: range(node_count)}, relations)

    @classmethod
    def create_typed(cls, graph: Graph) -> PbgLayout | None:
        """Create a layout with the graph's types; None if a relation has several on one side."""
        # Type names become file names, so only lower-case ASCII names are kept.
        types = {
            name if name.isascii() and name.isalpha() and name.islower() else f"type{index}": nodes
            for index, (name, nodes) in enumerate(graph.types.items())
            if nodes
        }
        names, stops = list(types), [nodes.stop for nodes in types.values()]
        edge_types = np.searchsorted(stops, graph.edges[:, ::2], side="right")
        relation_types = np.zeros((len(graph.relations), 2), np.int64)
        relation_types[graph.edges[:, 1]] = edge_types
        if (relation_types[graph.edges[:, 1]] != edge_types).any():
            return None
        return cls(
            types, graph.relations, [(names[head], names[tail]) for head, tail in relation_types]
        )

    @cached_property
    def relation_types(self) -> Sequence[tuple[str, str]]:
        """Each relation's two end types."""
        return self.end_types or [(_DYNAMIC_TYPE, _DYNAMIC_TYPE)] * len(self.relations)

    @cached_property
    def partition_counts(self) -> dict[str, int]:
        """The number of partitions of each type.

        Negatives come from one partition, so a small type is not split unless it is the largest.
        Neither is a type in no relation, whose partitions PBG would never write.
        """
        sizes = {name: len(self.types[name]) for ends in self.relation_types for name in ends}
        min_size = min(_MIN_PARTITION_SIZE * self.partitions, max(sizes.values(), default=1))
        min_size = max(min_size, self.partitions)
        return {
            name: self.partitions if sizes.get(name, 0) >= min_size else 1 for name in self.types
        }

    def build_config(self, directory: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return PBG's configuration for the files in `directory`."""
        ends = self.end_types or [(_DYNAMIC_TYPE, _DYNAMIC_TYPE)]
        names = self.relations if self.end_types else [_DYNAMIC_TYPE]
        return {
            "entity_path": str(directory),
            "edge_paths": [str(directory / "train")],
            "checkpoint_path": str(directory),
            "entities": {
                name: {"num_partitions": count} for name, count in self.partition_counts.items()
            },
            "relations": [
                {"name": name, "lhs": head, "rhs": tail, "operator": "translation"}
                for name, (head, tail) in zip(names, ends, strict=True)
            ],
            "dynamic_relations": not self.end_types,
            **PbgConfig().build_settings(),
            **settings,
        }


def write_config(directory: Path, config: Mapping[str, Any]) -> None:
    """Write ``config.json``, and the ``config.py`` through which PBG's commands read it."""
    (directory / "config.json").write_text(json.dumps(config, indent=2))
    final_path = Path(config["checkpoint_path"]) / "config.json"
    (directory / "config.py").write_text(
        _CONFIG_LOADER_TEMPLATE.format(path=str(final_path)), encoding="utf-8"
    )


def write_names(directory: Path, layout: PbgLayout, ids: Sequence[str]) -> None:
    """Write the counts and names of entities and relations."""
    names_by_pattern = {
        f"entity_{{}}_{name}_{partition}": ids[
            nodes.start + partition : nodes.stop : layout.partition_counts[name]
        ]
        for name, nodes in layout.types.items()
        for partition in range(layout.partition_counts[name])
    }
    if not layout.end_types:
        names_by_pattern["dynamic_rel_{}"] = layout.relations
    for pattern, names in names_by_pattern.items():
        (directory / f"{pattern.format('count')}.txt").write_text(f"{len(names)}\n")
        (directory / f"{pattern.format('names')}.json").write_text(json.dumps(list(names)))


def format_bucket_name(split: Split, head_partition: int, tail_partition: int) -> str:
    """Return the relative path of a split's edges between two partitions."""
    return f"{split.name.lower()}/edges_{head_partition}_{tail_partition}.h5"


def write_edges(directory: Path, layout: PbgLayout, edges: Mapping[Split, Ints]) -> None:
    """Write a directory for each split, with an edge file for each pair of partitions."""
    starts, partition_counts = (
        np.array(
            [[values[name] for name in ends] for ends in layout.relation_types], np.int32
        ).reshape(-1, 2)
        for values in (
            {name: nodes.start for name, nodes in layout.types.items()},
            layout.partition_counts,
        )
    )
    grid = partition_counts.max(axis=0, initial=1).tolist()
    for split, rows in edges.items():
        # PBG cuts a file into chunks before it shuffles, so sorted edges would bias each chunk.
        rows = rows[np.random.default_rng(0).permutation(len(rows))]
        buckets, relations = np.zeros(len(rows), np.uint16), rows[:, 1]
        for side, nodes in enumerate((rows[:, 0], rows[:, 2])):
            counts = partition_counts[relations, side]
            nodes[:], partition = np.divmod(nodes - starts[relations, side], counts)
            # An unpartitioned type is in every bucket, so its edges are spread over them.
            is_unpartitioned = counts == 1
            partition[is_unpartitioned] = np.random.default_rng(side).integers(
                grid[side], size=is_unpartitioned.sum()
            )
            buckets = buckets * grid[side] + partition.astype(np.uint16)
        order = np.argsort(buckets, kind="stable")  # a radix sort: 256² buckets fit in 16 bits
        offsets = compute_offsets(np.bincount(buckets, minlength=grid[0] * grid[1]))
        (directory / split.name.lower()).mkdir()
        for index, bucket in enumerate(np.ndindex(*grid)):
            columns = rows[order[offsets[index] : offsets[index + 1]]].T
            with _create_pbg_file(directory / format_bucket_name(split, *bucket)) as file:
                for name, column in zip(("lhs", "rel", "rhs"), columns, strict=True):
                    file[name] = column.astype(np.int64)


def write_checkpoint(directory: Path, vectors: Floats, translations: Floats) -> None:
    """Write a checkpoint with dynamic relations, from forward and inverse `translations`."""
    with _create_pbg_file(directory / f"embeddings_{_DYNAMIC_TYPE}_0.v1.h5") as file:
        file["embeddings"] = vectors
    with _create_pbg_file(directory / "model.v1.h5") as file:
        for side, rows in zip(("lhs", "rhs"), np.split(translations, 2), strict=True):
            dataset = file.create_dataset(
                f"model/relations/0/operator/{side}/translations", data=rows
            )
            dataset.attrs["state_dict_key"] = f"{side}_operators.0.translations"
    (directory / VERSION_FILE).write_text("1\n")


def list_checkpoint_files(
    directory: Path, version: int, partition_counts: Mapping[str, int]
) -> list[Path]:
    """List the files of one checkpoint version, with the model file last."""
    names = [
        f"embeddings_{name}_{partition}"
        for name in partition_counts
        for partition in range(partition_counts[name])
    ]
    return [directory / f"{name}.v{version}.h5" for name in (*names, "model")]


def read_checkpoint_version(directory: Path) -> int:
    """Read the latest version. With one edge path, it equals the count of finished epochs."""
    return int((directory / VERSION_FILE).read_text())


def read_checkpoint(directory: Path, layout: PbgLayout) -> tuple[Floats, Floats]:
    """Read the node vectors and the translations."""
    vectors = np.concatenate(list(read_vectors(directory, layout)))
    return vectors, read_translations(directory, layout)


def read_vectors(directory: Path, layout: PbgLayout) -> Iterator[Floats]:
    """Yield the node vectors in order, in blocks of rows. Optimizer states are not read."""
    version = read_checkpoint_version(directory)
    for name, count in layout.partition_counts.items():
        *paths, _ = list_checkpoint_files(directory, version, {name: count})
        with h5py.File(paths[0]) as file:
            row_count, dim = file["embeddings"].shape
        step = 1 + _BLOCK_ELEMENTS // (count * dim)
        for start in range(0, row_count, step):
            shards = [_read_rows(path, slice(start, start + step)) for path in paths]
            block = np.empty((sum(map(len, shards)), dim), np.float32)
            for index, shard in enumerate(shards):
                block[index::count] = shard
            yield block


def _read_rows(path: Path, rows: slice) -> Floats:
    with h5py.File(path) as file:
        return np.asarray(file["embeddings"][rows])


def read_translations(directory: Path, layout: PbgLayout) -> Floats:
    """Read the forward translations, followed by the inverse translations."""
    [path] = list_checkpoint_files(directory, read_checkpoint_version(directory), {})
    with h5py.File(path) as file:
        relations = file["model/relations"]
        if layout.end_types:
            count = len(layout.relations)
            inverse = np.array([relations[f"{i}/operator/rhs/translation"] for i in range(count)])
            sides = [-inverse, inverse]
        else:
            sides = [relations[f"0/operator/{side}/translations"][()] for side in ("lhs", "rhs")]
    return np.concatenate(sides)


@contextmanager
def _create_pbg_file(path: Path) -> Iterator[h5py.File]:
    with create_hdf5_file(path) as file:
        file.attrs["format_version"] = 1
        yield file
