"""An embedding table: a vector for each node, in one HDF5 file that plain h5py reads."""

import json
import platform
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import h5py
import numpy as np
import xxhash
from numpy.typing import NDArray

from kg import __version__
from kg.construction.source_edges import SourceEdges
from kg.errors import InputError, TrainingError
from kg.graph import CONCEPT, Graph, assign_type_ranges
from kg.io.files import PathLike
from kg.io.hdf5 import (
    StoredFile,
    open_for_reading,
    open_for_writing,
    read_array,
    register_source_path,
    require_valid,
    write_array,
)
from kg.io.memmap import iterate_row_blocks
from kg.ontology.matches import MeaningMatches, read_matches, write_matches
from kg.training_history import EpochRecord, read_history, write_history
from kg.utils.arrays import Floats, Ints

_RELATIONS_GROUP, _RANKS_GROUP, _ONTOLOGY_GROUP = (
    "_relations",
    "_held_out_ranks",
    f"{CONCEPT}/ontology",
)
_RERANKER_GROUP, _HISTORY_GROUP = "_reranker", "_history"
_LIBRARIES = ("numpy", "scipy", "h5py", "numba", "torch", "transformers", "torchbiggraph")


def get_library_versions() -> dict[str, str]:
    """Return the versions of the libraries that this process has imported."""
    versions = {
        name: str(getattr(sys.modules[name], "__version__", "unknown"))
        for name in _LIBRARIES
        if name in sys.modules
    }
    return {"mooc-kg": __version__, "python": platform.python_version(), **versions}


@dataclass(frozen=True)
class RecordedRanks:
    """Ranks of held-out edges, recorded before a link model was fine-tuned on those edges."""

    by_split: dict[str, Floats]  # filtered, of shape (edges, 2), in the graph's edge order
    checksum: str  # binds the ranks to one graph and one set of final parameters


@dataclass(frozen=True)
class EmbeddingTable:
    """Vectors in the graph's node order, and the settings that produced them."""

    types: Mapping[str, range]
    ids: list[str]
    vectors: Floats
    method: str
    settings: dict[str, Any]
    graph_fingerprint: str
    relations: list[str] = field(default_factory=list)
    relation_vectors: Floats | None = None  # forward relations, then inverse relations
    biases: Floats | None = None  # added to each node's score as a target
    versions: dict[str, str] = field(default_factory=get_library_versions)
    digests: Ints | None = None  # of the texts that the rows were trained on
    source_edges: SourceEdges | None = None  # the triples or tags that the rows were trained on
    recorded_ranks: RecordedRanks | None = None
    ontology_matches: MeaningMatches | None = None
    reranker: dict[str, NDArray[Any]] | None = None  # a link model's rules, networks, calibration
    history: tuple[EpochRecord, ...] = ()  # of a link model

    def attach_ranks(self, ranks_by_split: dict[str, Floats]) -> EmbeddingTable:
        """Return the table with held-out ranks that are valid for its graph and parameters only."""
        if not ranks_by_split:
            return self
        return replace(self, recorded_ranks=RecordedRanks(ranks_by_split, self._compute_checksum()))

    def get_recorded_ranks(self, split: str) -> Floats | None:
        """Return a split's ranks, or None if there are none or the graph or parameters changed."""
        record = self.recorded_ranks
        is_valid = record and record.checksum == self._compute_checksum()
        return record.by_split.get(split) if record and is_valid else None

    def _compute_checksum(self) -> str:
        """Hash the fingerprint and the parameters as float32, which is how a file stores them."""
        digest = xxhash.xxh3_128(self.graph_fingerprint.encode())
        for block in _iterate_parameter_blocks(self):
            digest.update(np.ascontiguousarray(block, "<f4").tobytes())
        return digest.hexdigest()

    def get_type_vectors(self, node_type: str) -> Floats:
        """Return the vectors of one node type."""
        nodes = self.types.get(node_type, range(0))
        return self.vectors[nodes.start : nodes.stop]

    def require_relation_vectors(self) -> Floats:
        """Return `relation_vectors`. Raise InputError if the method trains none."""
        if self.relation_vectors is None:
            raise InputError(
                f"A {self.method} table has no relation vectors. "
                "Pretrain with a link model, such as the method complex."
            )
        return self.relation_vectors

    @property
    def semantic_dim(self) -> int:
        """The number of leading columns that encode meaning. The others encode direction."""
        dim = self.vectors.shape[1]
        default_directed_dim = 3 * min(32, dim // 8) if self.settings.get("direction") else 0
        return dim - self.settings.get("directed_columns", default_directed_dim)

    @property
    def has_encoder(self) -> bool:
        """Whether the settings name a text encoder."""
        return "encoder" in self.settings

    @property
    def is_trained_on_given_splits(self) -> bool:
        """Whether training included the held-out splits that came with the source."""
        return self.settings.get("edges") == "all" and "added_splits" not in self.settings


def save_table(table: EmbeddingTable, path: PathLike) -> None:
    """Write a table atomically. Raise TrainingError if a parameter is not finite."""
    if not _is_finite(table):
        raise TrainingError("Training produced vectors that are not finite. No table was written.")
    with open_for_writing(path, "table") as file:
        file.attrs.update(
            method=table.method,
            settings=json.dumps(table.settings),
            versions=json.dumps(table.versions),
            graph_fingerprint=table.graph_fingerprint,
            types=json.dumps(list(table.types)),
        )
        for name, nodes in table.types.items():
            if nodes:
                ids = table.ids[nodes.start : nodes.stop]
                group = file.create_group(_encode_group_name(name))
                _write_embeddings(group, ids, table.get_type_vectors(name))
                for key, values in (("bias", table.biases), ("digest", table.digests)):
                    if values is not None:
                        write_array(group, key, values[nodes.start : nodes.stop])
        if table.relation_vectors is not None:
            forward, inverse = np.split(table.relation_vectors, 2)
            _write_embeddings(file.create_group(_RELATIONS_GROUP), table.relations, forward)
            write_array(file[_RELATIONS_GROUP], "inverse", inverse, np.float32)
        if table.history:
            write_history(file.create_group(_HISTORY_GROUP), table.history)
        if table.source_edges:
            _write_source_edges(file, table.source_edges, table.types)
        if table.ontology_matches:
            write_matches(file.create_group(_ONTOLOGY_GROUP), table.ontology_matches)
        for name, array in (table.reranker or {}).items():
            write_array(file.require_group(_RERANKER_GROUP), name, array)
        if table.recorded_ranks:
            file.create_group(_RANKS_GROUP).attrs["checksum"] = table.recorded_ranks.checksum
            for split, ranks in table.recorded_ranks.by_split.items():
                write_array(file[_RANKS_GROUP], split, ranks, np.float64)
    register_source_path(table, path)


def load_table(path: PathLike, graph: Graph | None = None) -> EmbeddingTable:
    """Read a table. With `graph`, reject one that was trained on another graph."""
    with open_for_reading(path, "table") as file:
        if graph and file.attrs["graph_fingerprint"] != graph.fingerprint:
            raise InputError(
                f"{path}: was trained on another graph, or another build of this one. "
                "Use the graph that it was trained on, or run kg update or kg pretrain on this one."
            )
        table = read_table(file)
        require_valid(not graph or table.ids == graph.ids)
    return table


def read_table(file: StoredFile) -> EmbeddingTable:
    """Read the table in an open file."""
    paths = {name: _encode_group_name(name) for name in json.loads(file.attrs["types"])}
    groups = {name: file[path] for name, path in paths.items() if path in file}
    counts = {name: len(groups[name]["id"]) if name in groups else 0 for name in paths}

    def read_column(key: str, dtype: type) -> NDArray[Any] | None:
        if not any(key in group for group in groups.values()):
            return None
        require_valid(all(len(group[key]) == counts[name] for name, group in groups.items()))
        return read_array(*(group[key] for group in groups.values()), dtype=dtype)

    vectors, relations = read_column("embedding", np.float32), file.get(_RELATIONS_GROUP)
    if vectors is None:
        raise KeyError("embedding")
    table = EmbeddingTable(
        assign_type_ranges(counts),
        [node_id for group in groups.values() for node_id in _read_ids(group)],
        vectors,
        file.attrs["method"],
        json.loads(file.attrs["settings"]),
        file.attrs["graph_fingerprint"],
        _read_ids(relations) if relations else [],
        read_array(relations["embedding"], relations["inverse"]) if relations else None,
        read_column("bias", np.float32),
        json.loads(file.attrs["versions"]),
        read_column("digest", np.uint64),
        _read_source_edges(file, list(groups.values()), read_column("text_tagged", np.uint8)),
        _read_recorded_ranks(file[_RANKS_GROUP]) if _RANKS_GROUP in file else None,
        read_matches(file[_ONTOLOGY_GROUP], counts[CONCEPT]) if _ONTOLOGY_GROUP in file else None,
        reranker=_read_datasets(file[_RERANKER_GROUP]) if _RERANKER_GROUP in file else None,
        history=read_history(file[_HISTORY_GROUP]) if _HISTORY_GROUP in file else (),
    )
    if not file.has_checksum:
        _require_consistent(table)
        require_valid(
            all(
                path in paths.values()
                for path, item in file.items()
                if _is_node_type_group(path, item)
            )
        )
    register_source_path(table, file.filename)
    return table


def summarize_table(table: EmbeddingTable) -> dict[str, Any]:
    """Return JSON-serializable counts, settings and warnings."""
    warnings = []
    for name in table.types:
        vectors, zero_count, is_constant = table.get_type_vectors(name), 0, True
        for _, block in iterate_row_blocks(vectors):
            zero_count += int((~block.any(axis=1)).sum())
            is_constant = is_constant and bool((block == vectors[0]).all())
        if zero_count:
            warnings.append(f"{zero_count:,} of the {name} vectors are all zeros")
        if len(vectors) > 1 and is_constant:
            warnings.append(f"every {name} has the same vector")
    return {
        "kind": "table",
        "nodes": {name: len(nodes) for name, nodes in table.types.items()},
        "dimension": table.vectors.shape[1],
        "method": table.method,
        "settings": table.settings,
        "versions": table.versions,
        "graph_fingerprint": table.graph_fingerprint,
        "warnings": warnings,
    }


def _write_source_edges(file: h5py.File, source: SourceEdges, types: Mapping[str, range]) -> None:
    """Store each edge in the group of its head's type."""
    file.attrs["edge_relations"] = json.dumps(source.relations)
    edges = source.edges[np.argsort(source.edges[:, 0], kind="stable")]
    offsets = edges[:, 0].searchsorted([0, *(nodes.stop for nodes in types.values())])
    for (name, nodes), (start, stop) in zip(types.items(), pairwise(offsets), strict=True):
        if nodes:
            group = file[_encode_group_name(name)]
            write_array(group, "edges", edges[start:stop], np.int32)
            if source.is_text_tagged is not None:
                flags = source.is_text_tagged[nodes.start : nodes.stop]
                write_array(group, "text_tagged", flags.astype(np.uint8))


def _read_source_edges(
    file: StoredFile, groups: list[h5py.Group], text_tagged: Ints | None
) -> SourceEdges | None:
    if "edge_relations" not in file.attrs:
        return None
    return SourceEdges(
        read_array(*(group["edges"] for group in groups)),
        json.loads(file.attrs["edge_relations"]),
        None if text_tagged is None else text_tagged.astype(bool),
    )


def _read_recorded_ranks(group: h5py.Group) -> RecordedRanks:
    return RecordedRanks(_read_datasets(group), group.attrs["checksum"])


def _read_datasets(group: h5py.Group) -> dict[str, NDArray[Any]]:
    return {name: read_array(dataset) for name, dataset in group.items()}


def _encode_group_name(node_type: str) -> str:
    """Percent-encode HDF5 path syntax, and the leading underscore of reserved groups."""
    name = node_type.replace("%", "%25").replace("/", "%2F")
    return f"%{ord(name[0]):02X}{name[1:]}" if name[0] in "._" else name


def _write_embeddings(group: h5py.Group, ids: list[str], vectors: Floats) -> None:
    group.create_dataset("id", data=np.array(ids, object), dtype=h5py.string_dtype())
    write_array(group, "embedding", vectors, np.float32)


def _read_ids(group: h5py.Group) -> list[str]:
    return [node_id.decode() for node_id in group["id"][()].tolist()]


def _is_node_type_group(path: str, item: h5py.HLObject) -> bool:
    return path != _RELATIONS_GROUP and isinstance(item, h5py.Group) and "embedding" in item


def _require_consistent(table: EmbeddingTable) -> None:
    relation_rows = 0 if table.relation_vectors is None else len(table.relation_vectors)
    require_valid(
        isinstance(table.method, str) and isinstance(table.graph_fingerprint, str),
        isinstance(table.settings, dict) and isinstance(table.versions, dict),
        table.vectors.ndim == 2 and table.vectors.size,
        relation_rows == 2 * len(table.relations),
        _is_finite(table),
    )
    if source := table.source_edges:
        limits = len(table.ids), len(source.relations), len(table.ids)
        require_valid(((source.edges >= 0) & (source.edges < limits)).all())


def _is_finite(table: EmbeddingTable) -> bool:
    return all(np.isfinite(block).all() for block in _iterate_parameter_blocks(table))


def _iterate_parameter_blocks(table: EmbeddingTable) -> Iterator[Floats]:
    for array in (table.vectors, table.relation_vectors, table.biases):
        if array is not None:
            yield from (block for _, block in iterate_row_blocks(array))
