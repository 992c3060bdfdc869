"""A graph's edges in both directions, grouped by node and directed relation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from encoders.engine.cpu.jit import jit_helper
from encoders.engine.cpu.row_ops import lower_bound
from encoders.engine.edges import build_relation_directions, build_target_index
from kg.utils.arrays import Bools, Ints


class Adjacency(NamedTuple):
    """Two levels of CSR. A *group* holds the neighbors of one node by one directed relation.

    Of R relations, directed relation r leads from heads to tails, and r + R from tails to heads.
    """

    node_offsets: Ints  # the groups of each node, in ascending order of relation
    group_relations: Ints
    group_offsets: Ints  # the neighbors of each group, in ascending order
    neighbors: Ints
    relation_keys: Ints  # a uint64 hash of each directed relation's name


def build_adjacency(edges: Ints, node_count: int, relations: Sequence[str]) -> Adjacency:
    """Index (head, relation, tail) rows. Keys from names keep rules valid in a changed graph."""
    index = build_target_index(edges, build_relation_directions(len(relations)), node_count)
    edge_relations, neighbors = np.divmod(index.keys, node_count)
    is_group_start = np.diff(edge_relations, prepend=-1, append=-1) != 0
    is_group_start[index.offsets] = True
    group_offsets = np.flatnonzero(is_group_start)
    keys = [xxhash.xxh3_64_intdigest(name.encode(), seed) for seed in (0, 1) for name in relations]
    return Adjacency(
        group_offsets.searchsorted(index.offsets),
        edge_relations[group_offsets[:-1]].astype(np.int32),
        group_offsets,
        neighbors.astype(np.int32),
        np.array(keys, np.uint64),
    )


@jit_helper
def find_neighbor_range(graph: Adjacency, node: Any, relation: int) -> tuple[int, int]:
    """Return the (start, stop) in `graph.neighbors` of one group; empty if there is none."""
    stop = graph.node_offsets[node + 1]
    group = lower_bound(graph.group_relations, graph.node_offsets[node], stop, relation)
    is_found = group < stop and graph.group_relations[group] == relation
    return graph.group_offsets[group], graph.group_offsets[group + is_found]


def orient_edges(edges: Ints, relation_count: int) -> Ints:
    """Return (anchor, directed relation, target) rows: each edge's head query, then its tail's."""
    inverse_edges = edges[:, ::-1] + np.array([0, relation_count, 0])
    return np.stack([inverse_edges, edges], axis=1).reshape(-1, 3).astype(np.int64)


class TripleSet:
    """Membership tests on edges, in both directions."""

    def __init__(self, edges: Ints, node_count: int, relation_count: int) -> None:
        self._node_count, self._relation_count = node_count, relation_count
        keys = np.sort(self._pack_keys(*orient_edges(edges, relation_count).T))
        self._keys = np.append(keys, np.iinfo(np.int64).max)

    def contains(self, queries: Ints, targets: Ints) -> Bools:
        """Test a row of `targets` for each (anchor, directed relation). -1 is never a member."""
        keys = self._pack_keys(queries[:, :1], queries[:, 1:2], targets)
        return np.logical_and(self._keys[self._keys.searchsorted(keys)] == keys, targets >= 0)

    def count_targets(self, queries: Ints) -> Ints:
        """Count the targets of each (anchor, directed relation)."""
        keys = self._pack_keys(queries[:, 0], queries[:, 1], np.zeros(1, np.int64))
        return self._keys.searchsorted(keys + self._node_count) - self._keys.searchsorted(keys)

    def _pack_keys(self, anchors: Ints, relations: Ints, targets: Ints) -> Ints:
        return (
            anchors * np.int64(2 * self._relation_count) + relations
        ) * self._node_count + targets
