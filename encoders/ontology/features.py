"""Features of concept pairs that follow from their links to the ontology."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from encoders.engine.cpu.overlap import compute_row_dot_products
from encoders.ontology.links import ConceptLinks
from kg.ontology.closure import compute_ancestor_distances
from kg.utils.arrays import Floats, Ints, standardize_values
from kg.utils.sparse import (
    build_sparse_matrix,
    keep_top_k_per_row,
    normalize_rows_l1,
    normalize_rows_l2,
)

_REACH_DECAY, _PROFILE_DECAY = 0.9, 0.7  # for each step of a chain of prerequisites
_GENERALITY_PENALTY = 0.25  # sharing a very general ancestor says little
_MAX_CANDIDATE_DISTANCE = 3
_MAX_ANCESTORS, _ROWS_PER_BLOCK = 200, 4096


class OntologyFeatures:
    """Computes features of (prerequisite, concept) pairs. All are 0 without links."""

    def __init__(self, links: ConceptLinks) -> None:
        self.links, self._topics = links, links.topics
        self._used = np.union1d(links.topics.indices, links.concepts[links.concepts >= 0])
        self._distances = compute_ancestor_distances(links.ontology, self._used)
        # The ontology says little about a list of courses or exercises, whose names it lacks.
        self.coverage = float(links.confidences.mean()) ** 0.5

    @cached_property
    def _reach(self) -> sparse.csr_array:
        """Concepts x ontology: how surely each concept's topics depend on the column."""
        return self._weigh_ancestors(_REACH_DECAY) / _REACH_DECAY

    @cached_property
    def _profiles(self) -> sparse.csr_array:
        weights = np.exp(-_GENERALITY_PENALTY * self.links.ontology.attributes[:, 1])
        profiles = self._weigh_ancestors(_PROFILE_DECAY) + self._topics
        return normalize_rows_l2(sparse.csr_array(profiles * weights))

    @cached_property
    def _parents(self) -> sparse.csr_array:
        return sparse.csr_array(self._topics @ normalize_rows_l1(self.links.ontology.parents))

    @cached_property
    def _sections(self) -> sparse.csr_array:
        return normalize_rows_l2(self._topics @ self.links.ontology.section_members)

    @cached_property
    def _subjects(self) -> sparse.csr_array:
        return normalize_rows_l2(self._topics @ self.links.ontology.subject_members)

    @cached_property
    def _positions(self) -> Floats:
        """Each concept's relative position in the table of contents of its subject."""
        subjects = self.links.ontology.subjects
        offsets = np.arange(len(subjects)) - subjects.searchsorted(subjects)
        return normalize_rows_l1(self._topics) @ (offsets / np.bincount(subjects)[subjects])

    @cached_property
    def ranks(self) -> Floats:
        """The standardized log ratio of each concept's dependents to its prerequisites here."""
        reach = self._reach + self._topics
        dependent_counts = self._topics @ reach.sum(axis=0)
        prerequisite_counts = reach @ np.minimum(self._topics.sum(axis=0), 1)
        return standardize_values(np.log((dependent_counts + 0.5) / (prerequisite_counts + 0.5)))

    @cached_property
    def distances(self) -> sparse.csr_array:
        """Concepts x concepts: the length of a short chain from the column's link to the row's."""
        linked = np.flatnonzero(self.links.concepts >= 0)
        pairs = np.column_stack([linked, self.links.concepts[linked]])
        identities = build_sparse_matrix(pairs, *self._topics.shape)
        near = self._distances - self._distances * (self._distances > _MAX_CANDIDATE_DISTANCE)
        return sparse.csr_array(identities[:, self._used] @ near @ identities.T)

    def generate_candidates(self, max_count: int) -> sparse.csr_array:
        """Return concepts x concepts weights of the likeliest prerequisites of each row."""
        near = self.distances.copy()
        near.data = 1 / near.data
        main_topics = keep_top_k_per_row(self._topics.T.tocsr(), max_count)
        by_topic = keep_top_k_per_row(sparse.csr_array(self._parents @ main_topics), max_count)
        return sparse.csr_array(keep_top_k_per_row(near, 2 * max_count) + by_topic)

    def get_feature_functions(self, first: Ints, second: Ints) -> dict[str, Callable[[], Floats]]:
        """Return the lazy features of the pairs, named as in `PairFeatureExtractor`."""

        def compute_reach(targets: sparse.csr_array, rows: Ints, columns: Ints) -> Floats:
            return np.sqrt(compute_row_dot_products(self._reach, targets, rows, columns))

        def compute_overlap(profiles: sparse.csr_array) -> Floats:
            return compute_row_dot_products(profiles, profiles, first, second)

        def compute_gap(values: Floats) -> Floats:
            return np.tanh(values[first] - values[second])

        _, generalities, basicness = self.links.predictions.T
        return {
            "ontology": partial(compute_reach, self._topics, second, first),
            "ontology back": partial(compute_reach, self._topics, first, second),
            "ontology parents": partial(compute_reach, self._parents, second, first),
            "ontology parents back": partial(compute_reach, self._parents, first, second),
            "ontology rank": lambda: compute_gap(self.ranks / 1.5),
            "ontology order": lambda: (
                compute_gap(-4 * self._positions) * compute_overlap(self._subjects)
            ),
            "shared ancestors": lambda: compute_overlap(self._profiles),
            "shared section": lambda: compute_overlap(self._sections),
            "predicted generality": lambda: compute_gap(standardize_values(generalities)),
            "introductory text": lambda: compute_gap(8 * basicness),
        }

    def _weigh_ancestors(self, decay: float) -> sparse.csr_array:
        weights = self._distances.copy()
        weights.data = decay**weights.data
        topics = self._topics[:, self._used]
        blocks = [
            keep_top_k_per_row(topics[start : start + _ROWS_PER_BLOCK] @ weights, _MAX_ANCESTORS)
            for start in range(0, topics.shape[0], _ROWS_PER_BLOCK)
        ]
        return sparse.vstack(blocks, format="csr").sorted_indices()
