"""Derivation of a catalogue's graph: explicit edges, implicit edges and complexity."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from kg.catalogue import Catalogue
from kg.construction.complexity import compute_concept_complexity
from kg.construction.implicit_edges import compute_implicit_edges
from kg.construction.splits import split_edges
from kg.graph import (
    CATALOGUE_RELATIONS,
    CONCEPT,
    COURSE,
    HELD_OUT_SPLITS,
    LECTURE,
    TAGGED,
    CourseGraph,
    Graph,
    ImplicitRule,
    Split,
    assign_type_ranges,
    require_course_graph,
)
from kg.ontology.homonyms import separate_homonyms
from kg.utils.sparse import (
    build_membership_matrix,
    build_sparse_matrix,
    get_nonzero_entries,
    normalize_rows_l1,
)

if TYPE_CHECKING:
    from kg.construction.tagging import ConceptMatcher


def tag_untagged_lectures(catalogue: Catalogue) -> Catalogue:
    """If only some sources have tags, add the mentions in the lectures of the others as tags."""
    if catalogue.lecture_tags is None or not catalogue.untagged_lectures:
        return catalogue
    indices, lectures = catalogue.untagged_lectures, catalogue.lectures
    documents = [f"{lectures.names[index]}. {lectures.texts[index]}" for index in indices]
    pairs, counts = get_nonzero_entries(build_concept_matcher(catalogue).count_mentions(documents))
    pairs[:, 0] = np.take(indices, pairs[:, 0])
    tags = np.repeat(pairs, counts.astype(np.int64), axis=0)  # duplicate rows sum to the weight
    return replace(
        catalogue, lecture_tags=np.concatenate([catalogue.lecture_tags, tags]), untagged_lectures=()
    )


def build_edgeless_graph(catalogue: Catalogue) -> CourseGraph:
    """Return the graph of the nodes and the curriculum of `catalogue`."""
    entries = {CONCEPT: catalogue.concepts, LECTURE: catalogue.lectures, COURSE: catalogue.courses}
    return CourseGraph(
        types=assign_type_ranges({name: len(nodes) for name, nodes in entries.items()}),
        ids=[node_id for nodes in entries.values() for node_id in nodes.ids],
        names=[name for nodes in entries.values() for name in nodes.names],
        texts=[text for nodes in entries.values() for text in nodes.texts],
        relations=list(CATALOGUE_RELATIONS),
        edges=np.zeros((0, 3), np.int32),
        weights=np.zeros(0, np.float32),
        splits=np.zeros(0, np.uint8),
        curriculum=catalogue.curriculum,
        complexity=np.full(len(catalogue.concepts), np.nan, np.float32),
        notes=list(map(str, catalogue.diagnostics)),
        drawn_splits=HELD_OUT_SPLITS,
    )


def build_catalogue_graph(catalogue: Catalogue, rule: ImplicitRule, seed: int = 0) -> CourseGraph:
    """Derive all edges, tagging lectures from their text if `catalogue` has no tags."""
    empty_graph = replace(build_edgeless_graph(catalogue), implicit_rule=rule)
    if catalogue.lecture_tags is None:
        tags = tag_lectures(empty_graph)
    else:
        tags = build_sparse_matrix(
            catalogue.lecture_tags, len(catalogue.lectures), len(catalogue.concepts)
        )
    graph = derive_edges(empty_graph, tags)
    # Only tags are held out: the other edges follow from them.
    is_tag = graph.edges[:, 1] == TAGGED
    graph.splits[is_tag] = split_edges(graph.edges[is_tag], seed)
    return graph


def tag_lectures(graph: CourseGraph) -> sparse.csr_array:
    """Return the lectures x concepts counts of the mentions in the lectures' text."""
    mentions = build_concept_matcher(graph).count_mentions(graph.get_documents(LECTURE))
    return separate_homonyms(graph, mentions)


def build_training_graph(graph: Graph) -> Graph:
    """Return `graph` without training edges that are derived from held-out edges.

    A catalogue's other edges, and its complexity, are derived again from the training tags.
    """
    is_held_out = graph.splits != Split.TRAIN
    if not isinstance(graph, CourseGraph) or not is_held_out.any():
        return graph
    derived = derive_edges(graph, build_tag_matrix(graph, Split.TRAIN))
    return replace(
        derived,
        edges=np.concatenate([derived.edges, graph.edges[is_held_out]]),
        weights=np.concatenate([derived.weights, graph.weights[is_held_out]]),
        splits=np.concatenate([derived.splits, graph.splits[is_held_out]]),
    )


def apply_count_threshold(graph: Graph) -> Graph:
    """Derive the training edges with the paper's count rule, unless `graph` already uses it.

    The paper gives no threshold; `min_shared` is set above half of the median tag count per
    lecture.
    """
    if graph.implicit_rule.weighting == "count":
        return graph
    graph = require_course_graph(graph)
    tags = build_tag_matrix(graph, Split.TRAIN)
    median_count = int(np.median(np.diff(tags.indptr))) if tags.nnz else 0
    return derive_edges(
        replace(graph, implicit_rule=ImplicitRule("count", median_count // 2 + 1)), tags
    )


def build_concept_matcher(source: Graph | Catalogue) -> ConceptMatcher:
    """Build the matcher for the names and aliases of the concepts of `source`."""
    from kg.construction.tagging import ConceptMatcher  # polars is slow to import

    if isinstance(source, Catalogue):
        names = source.concepts.names
    else:
        source = require_course_graph(source)
        names = source.names[source.get_node_slice(CONCEPT)]
    aliases = source.curriculum.concept_lists["aliases"]
    return ConceptMatcher([[name, *others] for name, others in zip(names, aliases, strict=True)])


def build_tag_matrix(graph: Graph, split: Split | None = None) -> sparse.csr_array:
    """Return the lectures x concepts mention counts, from the edges of `split` or of all splits."""
    is_selected = graph.edges[:, 1] == TAGGED
    if split is not None:
        is_selected &= graph.splits == split
    pairs = graph.edges[is_selected][:, [0, 2]].astype(np.int64)
    pairs[:, 0] = require_course_graph(graph).get_lecture_index(pairs[:, 0])
    return build_sparse_matrix(
        pairs, graph.count_nodes(LECTURE), graph.count_nodes(CONCEPT), graph.weights[is_selected]
    )


def compute_lecture_pooling_weights(tags: sparse.csr_array) -> sparse.csr_array:
    """Return L1-normalized lectures x concepts weights, inverse to concept frequency."""
    return normalize_rows_l1(tags / np.maximum(tags.sum(axis=0), 1))


def compute_course_pooling_weights(graph: Graph) -> sparse.csr_array:
    """Return the courses x lectures weights that average each course's lectures."""
    lecture_course = require_course_graph(graph).curriculum.lecture_course
    return normalize_rows_l1(build_membership_matrix(lecture_course, graph.count_nodes(COURSE)))


def derive_edges(graph: CourseGraph, tags: sparse.csr_array) -> CourseGraph:
    """Return `graph` with all edges and the complexity derived from `tags`."""
    course_count, lecture_course = graph.count_nodes(COURSE), graph.curriculum.lecture_course
    explicit_tags = build_sparse_matrix(graph.curriculum.course_tags, course_count, tags.shape[1])
    course_tags = (build_membership_matrix(lecture_course, course_count) @ (tags != 0)).maximum(
        explicit_tags
    )
    # A concept that only courses are tagged with has those courses as its neighbors.
    is_untaught = tags.sum(axis=0) == 0
    contexts = sparse.vstack([tags, explicit_tags * is_untaught], format="csr")

    edge_groups = [
        get_nonzero_entries(tags),
        get_nonzero_entries(course_tags),
        compute_implicit_edges(contexts.T.tocsr(), graph.implicit_rule),
        compute_implicit_edges(tags, graph.implicit_rule),
        compute_implicit_edges(course_tags, graph.implicit_rule),
    ]
    edges = []
    for relation, (pairs, _) in enumerate(edge_groups):
        offsets = [
            graph.get_node_slice(name).start for name in CATALOGUE_RELATIONS[relation].split("-")
        ]
        edges.append(np.insert(pairs + offsets, 1, relation, axis=1).astype(np.int32))
    weights = np.concatenate([weights for _, weights in edge_groups], dtype=np.float32)
    return replace(
        graph,
        edges=np.concatenate(edges),
        weights=weights,
        splits=np.zeros(len(weights), np.uint8),
        complexity=compute_concept_complexity(tags, lecture_course),
    )
