"""Indirect prerequisites in the ontology."""

import numpy as np
from scipy import sparse

from kg.ontology.model import Ontology
from kg.utils.arrays import Ints
from kg.utils.sparse import binarize_matrix, build_sparse_matrix

MAX_DISTANCE = 12


def compute_ancestor_distances(ontology: Ontology, concepts: Ints) -> sparse.csr_array:
    """Return the length of the shortest chain from each ancestor (column) to each of `concepts`."""
    rows = np.column_stack([np.arange(len(concepts)), concepts])
    frontier = build_sparse_matrix(rows, len(concepts), len(ontology))
    distances = sparse.csr_array(frontier.shape, dtype=np.float32)
    for distance in range(1, MAX_DISTANCE + 1):
        frontier = binarize_matrix(frontier @ ontology.parents)
        frontier = sparse.csr_array(frontier > distances * 2, dtype=np.float32)
        distances += distance * frontier
    return distances.sorted_indices()


def find_shortest_chain(ontology: Ontology, ancestor: int, concept: int) -> list[int]:
    """Return a shortest chain of concepts from `ancestor` to `concept`, or [] if none exists."""
    successors, queue = {concept: concept}, [concept]
    for node in queue:
        for parent in ontology.get_parents(node):
            if parent not in successors:
                successors[parent] = node
                queue.append(parent)
        if ancestor in successors:
            chain = [ancestor]
            while chain[-1] != concept:
                chain.append(successors[chain[-1]])
            return chain
    return []
