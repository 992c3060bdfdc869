"""The triples or tags that a table was trained on, and how those of another graph differ."""

from dataclasses import dataclass, field

import numpy as np

from kg.graph import CATALOGUE_RELATIONS, LECTURE, TAGGED, CourseGraph, Graph, Split
from kg.utils.arrays import Bools, Ints

_COURSE_TAGGED = CATALOGUE_RELATIONS.index("course-concept")


@dataclass(frozen=True)
class SourceEdges:
    """A graph's triples, or a catalogue's tags without the edges that are derived from them."""

    edges: Ints  # (head, relation, tail) rows
    relations: list[str]
    # Catalogues only, for each node: whether it is a lecture whose tags equal its text's mentions.
    is_text_tagged: Bools | None = None
    held_out_edges: Ints = field(default_factory=lambda: np.zeros((0, 3), np.int32))  # not saved


@dataclass(frozen=True)
class EdgeDiff:
    """Changed edges, in the new graph's node and relation indices."""

    added_edges: Ints = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    changed_nodes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # of any change


def partition_edges(graph: Graph, with_given_splits: bool) -> tuple[Ints, Ints]:
    """Return the edges to train on, which include the drawn splits, and the held-out edges."""
    if with_given_splits or not graph.has_given_splits:
        return graph.edges, graph.edges[:0]
    is_trainable = np.isin(graph.splits, (Split.TRAIN, *graph.drawn_splits))
    return graph.edges[is_trainable], graph.edges[~is_trainable]


def collect_source_edges(graph: Graph, with_given_splits: bool) -> SourceEdges:
    """Collect the edges that come from the graph's source files, however splits were drawn."""
    if not isinstance(graph, CourseGraph):
        edges, held_out_edges = partition_edges(graph, with_given_splits)
        return SourceEdges(edges, graph.relations, held_out_edges=held_out_edges)
    offsets = graph.course_nodes.start, graph.concept_nodes.start
    course_tags = np.insert(graph.curriculum.course_tags + offsets, 1, _COURSE_TAGGED, axis=1)
    edges = np.concatenate([graph.edges[graph.edges[:, 1] == TAGGED], course_tags], dtype=np.int32)
    return SourceEdges(edges, graph.relations, _find_text_tagged_lectures(graph))


def diff_source_edges(
    old: SourceEdges, new: SourceEdges, old_rows: Ints, old_count: int
) -> EdgeDiff:
    """Find the edges that were added or removed between nodes that are in both graphs.

    `old_rows` maps each new node index to one of `old_count` old indices, or to -1. The tags of a
    lecture that is tagged from its text in both graphs are derived, and are ignored. An edge that
    is now held out does not count as removed.
    """
    is_shared, node_count = old_rows >= 0, len(old_rows)
    new_rows = np.full(old_count, -1)
    new_rows[old_rows[is_shared]] = np.flatnonzero(is_shared)
    relation_names = dict.fromkeys([*new.relations, *old.relations])
    relation_indices = {name: index for index, name in enumerate(relation_names)}
    shape = node_count, len(relation_indices), node_count

    def encode_edges(edges: Ints, names: list[str], node_map: Ints) -> Ints:
        relation_map = np.array([relation_indices[name] for name in names], np.int64)
        heads, tails = node_map[edges[:, 0]], node_map[edges[:, 2]]
        mask = (heads >= 0) & (tails >= 0)
        relations = relation_map[edges[mask, 1]]
        return np.asarray(np.ravel_multi_index((heads[mask], relations, tails[mask]), shape))

    old_keys = encode_edges(old.edges, old.relations, new_rows)
    shared_nodes = np.where(is_shared, np.arange(node_count), -1)
    new_keys = encode_edges(new.edges, new.relations, shared_nodes)
    held_out_keys = encode_edges(new.held_out_edges, new.relations, shared_nodes)
    keys = np.setdiff1d(np.setxor1d(old_keys, new_keys), held_out_keys)
    if old.is_text_tagged is not None and new.is_text_tagged is not None:
        heads = np.unravel_index(keys, shape)[0]
        keys = keys[~(new.is_text_tagged[heads] & old.is_text_tagged[old_rows[heads]])]
    edges = np.column_stack(np.unravel_index(keys, shape)).astype(np.int32)
    return EdgeDiff(edges[np.isin(keys, new_keys)], np.unique(edges[:, ::2]))


def _find_text_tagged_lectures(graph: Graph) -> Bools:
    from kg.construction.edges import (  # scipy is slow to import
        build_concept_matcher,
        build_tag_matrix,
    )

    tags, lectures = build_tag_matrix(graph), graph.get_node_slice(LECTURE)
    is_text_tagged = np.zeros(len(graph.ids), bool)
    is_equal = is_text_tagged[lectures]
    is_equal[:] = (tags > 1).sum(axis=1) > 0  # a given tag has weight 1
    matcher = build_concept_matcher(graph)
    # With a tags table, the title is counted even if the text starts with it.
    for get_text in (graph.get_document, lambda node: f"{graph.names[node]}. {graph.texts[node]}"):
        if len(indices := np.flatnonzero(~is_equal)):
            mentions = matcher.count_mentions(
                [get_text(lectures.start + index) for index in indices.tolist()]
            )
            is_equal[indices] = (mentions != tags[indices]).sum(axis=1) == 0
    return is_text_tagged
