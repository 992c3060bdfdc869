"""Mining path rules from a graph, and finding the paths that support an answer."""

from typing import NamedTuple

import numpy as np

from encoders.links.reranking.adjacency import Adjacency
from encoders.links.reranking.paths import (
    MAX_PATH_COUNT,
    RuleTable,
    allocate_path_tree,
    count_rule_paths,
    insert_rules,
    score_paths,
)
from kg.utils.arrays import Floats, Ints

_MAX_ANCHORS, _MAX_CAPACITY_BITS, _MAX_RULES = 50_000, 22, 250_000
_MIN_SUPPORTING_ANCHORS, _MIN_CONFIDENCE = 2, 1e-3
_SMOOTHING = 2.0  # pseudo-count of walks that end at no target


class Rules(NamedTuple):
    """A confidence is the fraction of random walks along a rule's path that end at a target."""

    keys: Ints  # uint64 hashes of the path's relations and the implied relation
    confidences: Floats


class Path(NamedTuple):
    """A path from a query's anchor, with the confidence of its rule."""

    confidence: float
    nodes: list[int]
    relations: list[int]  # directed


def mine_rules(graph: Adjacency, rng: np.random.Generator) -> Rules:
    """Estimate the confidence of each rule from the paths of up to `_MAX_ANCHORS` nodes."""
    node_count, tree = len(graph.node_offsets) - 1, allocate_path_tree()
    anchors, masks = rng.permutation(node_count)[:_MAX_ANCHORS], np.zeros(node_count, np.int64)
    capacity = 2 ** min((64 * len(graph.neighbors) + 1).bit_length(), _MAX_CAPACITY_BITS)
    supports = RuleTable(np.zeros(capacity, np.uint64), np.zeros(capacity, np.float32))
    anchor_counts = np.zeros((capacity, 2), np.int32)
    count_rule_paths(graph, anchors, supports, anchor_counts, False, tree, masks)
    slots = np.flatnonzero(anchor_counts[:, 0] >= _MIN_SUPPORTING_ANCHORS)
    slots = slots[np.argsort(-anchor_counts[slots, 0], kind="stable")[:_MAX_RULES]]
    slots = slots[np.argsort(supports.keys[slots])]
    keys = supports.keys[slots]
    bodies = build_rule_table(Rules(keys, np.full(len(keys), _SMOOTHING, np.float32)))
    count_rule_paths(graph, anchors, bodies, anchor_counts, True, tree, masks)
    body_slots = np.flatnonzero(bodies.keys)
    body_counts = bodies.values[body_slots[np.argsort(bodies.keys[body_slots])]]
    confidences = supports.values[slots] / body_counts
    return Rules(keys[confidences >= _MIN_CONFIDENCE], confidences[confidences >= _MIN_CONFIDENCE])


def build_rule_table(rules: Rules) -> RuleTable:
    """Index `rules` by key. A missing rule has the confidence 0."""
    capacity = 2 ** (3 * len(rules.keys) + 1).bit_length()
    table = RuleTable(np.zeros(capacity, np.uint64), np.zeros(capacity, np.float32))
    insert_rules(table, *rules)
    return table


def find_supporting_paths(
    graph: Adjacency, rules: RuleTable, anchor: int, relation: int, targets: Ints, max_count: int
) -> list[list[Path]]:
    """Return up to `max_count` paths to each of `targets`, in descending order of confidence."""
    tree, confidences = allocate_path_tree(), np.zeros(MAX_PATH_COUNT, np.float32)
    count = score_paths(graph, rules, anchor, relation, tree, confidences)

    def trace_path(index: int) -> Path:
        steps = [index]
        while parent := tree.parents[steps[0]]:
            steps.insert(0, parent)
        nodes = [anchor, *tree.nodes[steps].tolist()]
        return Path(float(confidences[index]), nodes, tree.relations[steps].tolist())

    order = np.flatnonzero(confidences[:count])
    order = order[np.lexsort((tree.fan_outs[order], -confidences[order]))]
    ends = tree.nodes[order]
    return [list(map(trace_path, order[ends == target][:max_count])) for target in targets]
