"""Infer a prerequisite DAG from pair features and labels."""

from functools import cached_property

import networkx as nx

from encoders.prerequisites.corrections import fit_prerequisite_model, override_labelled_pairs
from encoders.prerequisites.features import PairFeatureExtractor
from encoders.prerequisites.label_free import LabelFreeModel
from encoders.prerequisites.selection import sample_uncertain_pairs, select_likely_edges
from kg.correction_rows import override_labels, rank_verdicts
from kg.utils.arrays import Floats, Ints
from kg.utils.dag import add_inferred_edges, build_label_dag
from kg.utils.parallel import limit_blas_threads


class PrerequisiteInference:
    """A fitted prerequisite model. The arguments are those of `fit_prerequisite_model`.

    `verdicts` are rows like those of `labels`, which override them and are never fitted.
    """

    def __init__(
        self,
        features: PairFeatureExtractor,
        labels: Ints,
        seed: int,
        source_ids: Ints | None,
        verdicts: Ints,
    ) -> None:
        self._features, self._labels, self._seed = features, override_labels(labels, verdicts), seed
        self._verdict_count = len(verdicts)
        with limit_blas_threads():  # otherwise the scores depend on the BLAS thread count
            self.model = fit_prerequisite_model(features, labels, seed, source_ids)
        if len(verdicts):
            self.model = override_labelled_pairs(self.model, verdicts, features.concept_count)

    def score_pairs(self, pairs: Ints) -> Floats:
        """Return the probability of each (prerequisite, concept) row; 0 if the two are equal."""
        return self.model(pairs) * (pairs[:, 0] != pairs[:, 1])

    def suggest_pairs(self, count: int) -> tuple[Ints, Floats]:
        """Sample `count` unlabelled pairs by uncertainty, and return them with their scores."""
        pairs, scores = self._scored_candidates
        indices = sample_uncertain_pairs(pairs, scores, self._labels, count, self._seed)
        return pairs[indices], scores[indices]

    def infer_dag(self, max_direct: int) -> tuple[nx.DiGraph, list[list[int]]]:
        """Return the DAG, and the cycles among the labels, each of which lost one edge.

        The DAG has the positive labels and at most `max_direct` inferred edges into each concept.
        """
        positives, negatives = (self._labels[self._labels[:, 2] == label, :2] for label in (1, 0))
        support = LabelFreeModel(self._features)(positives)
        support = support + rank_verdicts(self._labels, self._verdict_count)
        label_dag, cycles = build_label_dag(positives, support)
        pairs, scores = self._scored_candidates
        indices = select_likely_edges(self._features, pairs, scores, max_direct)
        return add_inferred_edges(label_dag, pairs[indices], scores[indices], negatives), cycles

    @cached_property
    def _scored_candidates(self) -> tuple[Ints, Floats]:
        with limit_blas_threads():
            pairs = self._features.generate_candidates()
            return pairs, self.model(pairs)
