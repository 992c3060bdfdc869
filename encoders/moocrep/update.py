"""MOOCRep vectors for the new and edited nodes of a changed graph."""

import numpy as np

from encoders.context import FoldInContext
from encoders.engine.fold_in import fold_in_nodes, predict_directed_columns
from encoders.moocrep.config import MoocrepConfig
from encoders.moocrep.edges import build_undirected_index, select_training_edges
from kg.graph import COURSE, LECTURE, require_course_graph
from kg.utils.arrays import Floats, normalize_rows
from kg.utils.sparse import build_membership_matrix

_EPOCH_MULTIPLIER = 2  # only one end of each edge is trainable


def fold_in_moocrep(context: FoldInContext, config: MoocrepConfig) -> Floats:
    """Return the full rows of `context.stale_nodes`."""
    table, nodes, initial = context.old_table, context.stale_nodes, context.vectors.copy()
    # The learning rate is too small to unlearn removed edges, so a node with changed edges is
    # also initialized from its text again.
    context.initialize_rows(initial, nodes if table.has_encoder else context.new_text_nodes)
    semantic = normalize_rows(initial[:, : table.semantic_dim])
    _train_semantic_columns(context, config, semantic)
    if table.semantic_dim == initial.shape[1]:
        return semantic[nodes]
    graph = require_course_graph(context.graph)
    return predict_directed_columns(graph, context.vectors, semantic, nodes, ~context.has_new_text)


def _train_semantic_columns(context: FoldInContext, config: MoocrepConfig, vectors: Floats) -> None:
    """Train the stale rows of the unit `vectors` in place."""
    graph = require_course_graph(context.graph.merge_splits())
    nodes, course_text = context.stale_nodes, vectors[graph.get_node_slice(COURSE)].copy()
    trained, _ = fold_in_nodes(
        vectors,
        np.zeros((len(graph.relations), vectors.shape[1]), np.float32),
        np.zeros(len(vectors), np.float32),
        nodes,
        build_undirected_index(graph, select_training_edges(graph, config)),
        config.build_trainer_config(),
        _EPOCH_MULTIPLIER * config.epochs * config.graph_loss,
        context.seed,
    )
    vectors[nodes] = normalize_rows(trained)
    # A course is the mean of its lectures and its own text, as at the start of training.
    membership = build_membership_matrix(graph.curriculum.lecture_course, len(course_text))
    courses = normalize_rows(course_text + membership @ vectors[graph.get_node_slice(LECTURE)])
    course_nodes = nodes[nodes >= graph.course_nodes.start]
    vectors[course_nodes] = courses[graph.get_course_index(course_nodes)]
