"""The edges of MOOCRep's graph loss."""

import numpy as np

from encoders.engine.edges import (
    EdgeIndex,
    build_relation_directions,
    index_edges,
    infer_candidate_ranges,
)
from encoders.moocrep.config import MoocrepConfig
from kg.graph import EXPLICIT, IMPLICIT, Graph, Split
from kg.utils.arrays import Ints


def select_training_edges(graph: Graph, config: MoocrepConfig) -> Ints:
    """Select the training edges of the relations that `config` enables."""
    edges = graph.get_split_edges(Split.TRAIN)
    relations = EXPLICIT * config.explicit + IMPLICIT * config.implicit
    return edges[np.isin(edges[:, 1], relations)]


def build_undirected_index(graph: Graph, edges: Ints) -> EdgeIndex:
    """Index `edges` without reciprocal relations, as the cosine is symmetric."""
    relation_count = len(graph.relations)
    candidates = infer_candidate_ranges(graph.types, graph.edges, relation_count)
    return index_edges(
        edges,
        candidates,
        build_relation_directions(relation_count, reciprocal=False),
        len(graph.ids),
    )
