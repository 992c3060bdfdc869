"""Compiled enumeration of the paths from a node, and the counts of rules over those paths.

A rule says that a sequence of directed relations implies one relation between the ends of the
path. The kernels share one file, as numba invalidates its cache only when that file changes.
"""

from typing import Any, NamedTuple

import numpy as np

from encoders.engine.cpu.jit import jit_helper, jit_kernel
from encoders.engine.cpu.row_ops import lower_bound
from encoders.links.reranking.adjacency import Adjacency, find_neighbor_range
from kg.utils.arrays import Bools, Floats, Ints

MAX_PATH_LENGTH, MAX_PATH_COUNT = 4, 4096
_MAX_FIRST_STEPS, _MAX_NODE_GROUPS, _MAX_GROUP_NEIGHBORS = 512, 256, 128
_MAX_EXPANDED_PATHS = 1024  # a longer frontier is not extended
_BUCKET_COUNT, _MASK_BITS = 24, 62
_MULTIPLIER, _SHIFT, _ONE = np.uint64(0x9E3779B97F4A7C15), np.uint64(32), np.uint64(1)

# For each path length from 2: the statistics of the paths that reach a node.
MAX_CONFIDENCE, CONFIDENCE_SUM, WEIGHTED_CONFIDENCE_SUM, PROBABILITY_SUM = range(4)
STATISTICS_PER_LENGTH = 4
# Then local confidences: the fraction of this anchor's paths with the same relations that end at
# a known target. Then the probabilities of two-step paths to the candidate's known anchors.
_MAX_LOCAL, _LOCAL_SUM, _PEER_SUM, _PEER_MAX, PATH_STATISTIC_COUNT = range(12, 17)
_PRIORITY, _IS_KNOWN, _TOTAL_COUNT = range(14, 17)  # the last columns of `PathIndex.totals`


class PathTree(NamedTuple):
    """The simple paths from one anchor, shortest first. Path 0 is the anchor itself."""

    nodes: Ints  # the last node
    parents: Ints  # the path without its last step
    relations: Ints  # the directed relation of the last step
    lengths: Ints
    keys: Ints  # a hash of the sequence of relations
    fan_outs: Floats  # the product of the group sizes: 1 / the probability of a random walk
    histogram: Ints


class PathIndex(NamedTuple):
    """The paths of a `PathTree`, grouped by end node and by sequence of relations."""

    rows: Ints  # by node: its first path, or 0
    totals: Floats  # by row
    slots: Ints  # by path
    keys: Ints  # by slot
    counts: Floats  # by slot: paths, paths to known targets, and the rule's confidence


class RuleTable(NamedTuple):
    """An open-addressing hash table whose capacity is a power of 2. Key 0 marks a free slot."""

    keys: Ints
    values: Floats


def allocate_path_tree() -> PathTree:
    """Allocate the buffers that the kernels overwrite for each anchor."""
    nodes, parents, relations, lengths = np.zeros((4, MAX_PATH_COUNT), np.int32)
    keys, fan_outs = np.zeros(MAX_PATH_COUNT, np.uint64), np.ones(MAX_PATH_COUNT, np.float32)
    histogram = np.zeros(_BUCKET_COUNT, np.int64)
    return PathTree(nodes, parents, relations, lengths, keys, fan_outs, histogram)


def allocate_path_index(node_count: int) -> PathIndex:
    """Allocate the zeroed buffers for one call of `aggregate_paths`."""
    return PathIndex(
        np.zeros(node_count, np.int32),
        np.zeros((MAX_PATH_COUNT, _TOTAL_COUNT), np.float32),
        np.zeros(MAX_PATH_COUNT, np.int32),
        np.zeros(2 * MAX_PATH_COUNT, np.uint64),
        np.zeros((2 * MAX_PATH_COUNT, 3), np.float32),
    )


@jit_helper
def _combine_keys(key: Any, relation_key: Any) -> Any:
    mixed = (key + relation_key) * _MULTIPLIER
    return (mixed ^ (mixed >> _SHIFT)) | _ONE


@jit_helper
def _find_slot(keys: Ints, key: Any) -> int:
    """Return the slot of `key`, or the free slot where it belongs."""
    mask = len(keys) - 1
    slot = np.int64(key >> _SHIFT) & mask
    while keys[slot] != 0 and keys[slot] != key:
        slot = (slot + 1) & mask
    return int(slot)


@jit_helper
def _get_confidence(rules: RuleTable, path_key: Any, relation_key: Any) -> Any:
    return rules.values[_find_slot(rules.keys, _combine_keys(path_key, relation_key))]


@jit_helper
def _get_bucket(fan_out: float) -> int:
    bucket, remainder = 0, int(fan_out)
    while remainder > 1 and bucket < _BUCKET_COUNT - 1:
        bucket, remainder = bucket + 1, remainder >> 1
    return bucket


@jit_helper
def _extend_paths(graph: Adjacency, tree: PathTree, start: int, stop: int, limit: int) -> int:
    """Append one step to the paths from `start` to `stop`, and return the new count <= `limit`.

    If not all fit, the most probable ones are kept, so paths through hubs are dropped first.
    """
    offsets, histogram, count, last_bucket = graph.group_offsets, tree.histogram, stop, 0
    for bucket in range(_BUCKET_COUNT):
        histogram[bucket] = 0
    for is_appending in range(2):
        for path in range(start, stop):
            first_group = graph.node_offsets[tree.nodes[path]]
            group_stop = min(
                graph.node_offsets[tree.nodes[path] + 1], first_group + _MAX_NODE_GROUPS
            )
            for group in range(first_group, group_stop):
                size = offsets[group + 1] - offsets[group]
                fan_out, sample_size = tree.fan_outs[path] * size, min(size, _MAX_GROUP_NEIGHBORS)
                bucket = _get_bucket(fan_out)
                if not is_appending:
                    histogram[bucket] += sample_size
                if not is_appending or bucket > last_bucket or histogram[bucket] < sample_size:
                    continue
                histogram[bucket] -= sample_size
                relation = graph.group_relations[group]
                key = _combine_keys(tree.keys[path], graph.relation_keys[relation])
                for index in range(sample_size):
                    position = index if size == sample_size else index * size // sample_size
                    node, ancestor = graph.neighbors[offsets[group] + position], path
                    while ancestor and tree.nodes[ancestor] != node:
                        ancestor = tree.parents[ancestor]
                    if tree.nodes[ancestor] != node:
                        tree.nodes[count], tree.parents[count] = node, path
                        tree.relations[count], tree.keys[count] = relation, key
                        tree.lengths[count], tree.fan_outs[count] = tree.lengths[path] + 1, fan_out
                        count += 1
        remaining = limit - stop  # the histogram becomes the quota of each bucket
        for bucket in range(_BUCKET_COUNT):
            histogram[bucket] = min(histogram[bucket], remaining)
            remaining -= histogram[bucket]
            if histogram[bucket]:
                last_bucket = bucket
    return count


@jit_helper
def _enumerate_paths(graph: Adjacency, tree: PathTree, anchor: int) -> int:
    """Fill `tree` with the paths from `anchor`, at a bounded cost, and return their count."""
    start: Any = np.int64(0)  # a literal would compile `_extend_paths` twice
    tree.nodes[0], stop = anchor, start + 1
    for length in range(MAX_PATH_LENGTH):
        if stop - start <= _MAX_EXPANDED_PATHS:
            limit = MAX_PATH_COUNT if length else _MAX_FIRST_STEPS
            start, stop = stop, _extend_paths(graph, tree, start, stop, limit)
    return int(stop)


@jit_kernel
def insert_rules(table: RuleTable, keys: Ints, values: Floats) -> None:
    """Insert distinct `keys`, which must leave a slot free."""
    for index in range(len(keys)):
        slot = _find_slot(table.keys, keys[index])
        table.keys[slot], table.values[slot] = keys[index], values[index]


@jit_kernel
def count_rule_paths(
    graph: Adjacency,
    anchors: Ints,
    table: RuleTable,
    anchor_counts: Ints,
    counts_bodies: bool,
    tree: PathTree,
    masks: Ints,
) -> None:
    """Add the walk probabilities of each rule's paths, from the anchors that have its relation.

    With `counts_bodies`, all paths count, for the rules in `table`. Otherwise only paths that end
    at a target count, rules are inserted, and `anchor_counts[slot]` holds (count, last anchor + 1).
    """
    free_count = len(table.keys) * 3 // 4
    for anchor in anchors:
        count, first_group = _enumerate_paths(graph, tree, anchor), graph.node_offsets[anchor]
        group_count = min(graph.node_offsets[anchor + 1] - first_group, _MASK_BITS)
        offsets, relations = graph.group_offsets[first_group:], graph.group_relations[first_group:]
        for bit in range(group_count):
            for index in range(offsets[bit], offsets[bit + 1]):
                masks[graph.neighbors[index]] |= 1 << bit
        probability = 0.0
        for path in range(1, count):
            probability += 1 / tree.fan_outs[path]
            if counts_bodies and path + 1 < count and tree.keys[path + 1] == tree.keys[path]:
                continue
            mask = -1 if counts_bodies else masks[tree.nodes[path]]
            for bit in range(group_count if mask else 0):
                if mask >> bit & 1:
                    key = _combine_keys(tree.keys[path], graph.relation_keys[relations[bit]])
                    slot = _find_slot(table.keys, key)
                    if not counts_bodies and not table.keys[slot] and free_count:
                        table.keys[slot], free_count = key, free_count - 1
                    if table.keys[slot]:
                        table.values[slot] += probability
                        if not counts_bodies and anchor_counts[slot, 1] != anchor + 1:
                            anchor_counts[slot, 0] += 1
                            anchor_counts[slot, 1] = anchor + 1
            probability = 0.0
        for index in range(offsets[0], offsets[group_count]):
            masks[graph.neighbors[index]] = 0


@jit_kernel
def score_paths(
    graph: Adjacency, rules: RuleTable, anchor: int, relation: int, tree: PathTree, scores: Floats
) -> int:
    """Fill `tree` from `anchor`, and `scores` with each path's confidence. Return their count."""
    count = _enumerate_paths(graph, tree, anchor)
    for path in range(1, count):
        scores[path] = _get_confidence(rules, tree.keys[path], graph.relation_keys[relation])
    return count


@jit_helper
def _index_paths(tree: PathTree, count: int, index: PathIndex) -> None:
    """Assign a row to each end node, and a slot to each sequence of relations."""
    for path in range(1, count):
        index.rows[tree.nodes[path]] = index.rows[tree.nodes[path]] or path
        slot = index.slots[path] = _find_slot(index.keys, tree.keys[path])
        index.keys[slot] = tree.keys[path]


@jit_helper
def _sum_statistics(
    rules: RuleTable, relation_key: Any, tree: PathTree, count: int, index: PathIndex
) -> None:
    """Add each path to its end's row of `index.totals`, in which the known targets are marked."""
    totals, rows, slots, counts = index.totals, index.rows, index.slots, index.counts
    for path in range(1, count):
        slot = slots[path]
        if not counts[slot, 0]:
            counts[slot, 2] = _get_confidence(rules, tree.keys[path], relation_key)
        counts[slot, 0] += 1
        counts[slot, 1] += totals[rows[tree.nodes[path]], _IS_KNOWN]
    for path in range(1, count):
        if tree.lengths[path] > 1:
            row, slot, probability = rows[tree.nodes[path]], slots[path], 1 / tree.fan_outs[path]
            confidence, base = counts[slot, 2], STATISTICS_PER_LENGTH * (tree.lengths[path] - 2)
            totals[row, base + MAX_CONFIDENCE] = max(totals[row, base + MAX_CONFIDENCE], confidence)
            totals[row, base + CONFIDENCE_SUM] += confidence
            totals[row, base + WEIGHTED_CONFIDENCE_SUM] += confidence * probability
            totals[row, base + PROBABILITY_SUM] += probability
            local = counts[slot, 1] / (counts[slot, 0] + 1)
            totals[row, _MAX_LOCAL] = max(totals[row, _MAX_LOCAL], local)
            totals[row, _LOCAL_SUM] += local
            totals[row, _PRIORITY] += (confidence + local / 2 + 1e-3) * np.sqrt(probability)
    for path in range(1, count):
        counts[slots[path], 0] = counts[slots[path], 1] = 0


@jit_helper
def _insert_path_candidates(
    tree: PathTree, count: int, index: PathIndex, is_in_pool: Bools, nodes: Ints, start: int
) -> None:
    """Fill `nodes[start:]`, by insertion sort, with the new nodes of the highest priority."""
    totals, rows = index.totals, index.rows
    for column in range(start):
        if nodes[column] >= 0:
            totals[rows[nodes[column]], _PRIORITY] = 0
    for path in range(1, count):
        priority, column = totals[path, _PRIORITY], len(nodes) - 1
        if not priority or totals[path, _IS_KNOWN] or not is_in_pool[tree.nodes[path]]:
            continue
        if nodes[column] >= 0 and priority <= totals[rows[nodes[column]], _PRIORITY]:
            continue
        while column > start and (
            nodes[column - 1] < 0 or totals[rows[nodes[column - 1]], _PRIORITY] < priority
        ):
            nodes[column], column = nodes[column - 1], column - 1
        nodes[column] = tree.nodes[path]


@jit_kernel
def aggregate_paths(
    graph: Adjacency,
    rules: RuleTable,
    queries: Ints,
    is_in_pool: Bools,
    candidates: Ints,
    path_columns: tuple[int, int],
    statistics: Floats,
    tree: PathTree,
    index: PathIndex,
) -> None:
    """Fill `path_columns` of `candidates` with the best other nodes that rules reach.

    The zeroed `statistics[:, query, column]` receives the path statistics of each candidate, then
    the count and the highest confidence of its direct edges.
    """
    count, totals, rows, offsets = 0, index.totals, index.rows, graph.group_offsets
    for query in range(len(queries)):
        anchor, relation, nodes = queries[query, 0], queries[query, 1], candidates[query]
        relation_key, relation_count = graph.relation_keys[relation], len(graph.relation_keys)
        if not query or anchor != queries[query - 1, 0]:
            for path in range(1, count):
                rows[tree.nodes[path]] = index.keys[index.slots[path]] = 0
            count = _enumerate_paths(graph, tree, anchor)
            _index_paths(tree, count, index)
        start, stop = find_neighbor_range(graph, anchor, relation)
        for position in range(start, stop):
            totals[rows[graph.neighbors[position]], _IS_KNOWN] = 1
        _sum_statistics(rules, relation_key, tree, count, index)
        _insert_path_candidates(
            tree, count, index, is_in_pool, nodes[: path_columns[1]], path_columns[0]
        )

        inverse = (relation + relation_count // 2) % relation_count
        for column in range(len(nodes)):
            if nodes[column] < 0:
                continue
            for statistic in range(_PEER_SUM):
                statistics[statistic, query, column] = totals[rows[nodes[column]], statistic]
            start, stop = find_neighbor_range(graph, np.int64(nodes[column]), inverse)
            total, maximum, step = 0.0, 0.0, 1 + (stop - start) // _MAX_GROUP_NEIGHBORS
            for position in range(start, stop, step):
                probability = totals[rows[graph.neighbors[position]], PROBABILITY_SUM]
                total, maximum = total + probability * step, max(maximum, probability)
            statistics[_PEER_SUM, query, column] = total
            statistics[_PEER_MAX, query, column] = maximum

        direct, first_group = statistics[PATH_STATISTIC_COUNT:, query], graph.node_offsets[anchor]
        group_stop = min(graph.node_offsets[anchor + 1], first_group + _MAX_NODE_GROUPS)
        for group in range(first_group, group_stop):
            key = _combine_keys(tree.keys[0], graph.relation_keys[graph.group_relations[group]])
            confidence, stop = _get_confidence(rules, key, relation_key), offsets[group + 1]
            for column in range(len(nodes)):
                position = lower_bound(graph.neighbors, offsets[group], stop, nodes[column])
                if position < stop and graph.neighbors[position] == nodes[column]:
                    direct[0, column] += 1
                    direct[1, column] = max(direct[1, column], confidence)
        for path in range(count):
            for statistic in range(_TOTAL_COUNT):
                totals[path, statistic] = 0
