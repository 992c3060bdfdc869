"""Weighted links from a graph's concepts to the ontology, by words and by meaning."""

import numpy as np
from scipy import sparse

from kg.graph import CourseGraph
from kg.ontology.linking import link_by_words
from kg.ontology.matches import MeaningMatches
from kg.ontology.model import Ontology
from kg.ontology.senses import select_best_senses
from kg.utils.arrays import Floats
from kg.utils.sparse import build_sparse_matrix, keep_top_k_per_row, normalize_rows_l1

_SOFTMAX_SCALE, _MIN_SUBJECT_WEIGHT = 20.0, 0.05
# The centered cosines at which the confidence is 0 and 1: of the same concept, and of its topic.
_IDENTITY_COSINES, _TOPIC_COSINES = (0.68, 0.92), (0.35, 0.75)
_MENTION_WEIGHT, _DESCRIPTION_WEIGHT, _MAX_TOPICS = 0.6, 0.5, 10


class ConceptLinks:
    """Where a graph's concepts (rows) lie in the ontology (columns).

    Attributes:
        concepts: For each row, the ontology concept that it is, or -1.
        confidences: The confidence of `concepts`: at least 0.5, or 0 for -1.
        topics: What each row is about. A row sums to at most 1, and to 0 without a match.
        predictions: As in `MeaningMatches`; all 0 without them.
    """

    def __init__(
        self,
        graph: CourseGraph,
        tags: sparse.csr_array,
        ontology: Ontology,
        matches: MeaningMatches | None,
    ) -> None:
        """`tags` holds lectures x concepts counts. Without `matches`, only words link."""
        self.ontology = ontology
        self.words = words = link_by_words(graph, tags, ontology)
        self.concepts, self.confidences = words.concepts, words.confidences
        topics = _MENTION_WEIGHT * normalize_rows_l1(words.name_mentions)
        self.predictions: Floats = np.zeros((len(words.concepts), 3), np.float32)
        if matches and len(ontology):
            self.predictions = matches.predictions.astype(np.float32)
            by_name, by_document = (self._weigh_matches(matches, text) for text in range(2))
            best_cosines = matches.cosines[:, :, 0].astype(np.float32)
            is_same = np.interp(best_cosines[:, 0], _IDENTITY_COSINES, (0, 1))
            concepts, confidences = select_best_senses(sparse.csr_array(by_name * is_same[:, None]))
            self.concepts = np.where(words.concepts >= 0, words.concepts, concepts)
            self.confidences = np.where(words.concepts >= 0, words.confidences, confidences)
            is_related = np.interp(best_cosines, _TOPIC_COSINES, (0, 1))
            topics += by_name * is_related[:, :1] + by_document * is_related[:, 1:] / 2
        topics = sparse.csr_array(
            topics + _DESCRIPTION_WEIGHT * normalize_rows_l1(words.description_mentions)
        )
        topics = keep_top_k_per_row(topics, _MAX_TOPICS)
        scales = (1 - 0.8 * words.confidences) / np.maximum(topics.sum(axis=1), 1)
        linked = np.flatnonzero(words.concepts >= 0)
        identities = build_sparse_matrix(
            np.column_stack([linked, words.concepts[linked]]),
            len(words.concepts),
            len(ontology),
            0.8 * words.confidences[linked],
        )
        self.topics = sparse.csr_array(topics * scales[:, None] + identities, dtype=np.float32)

    @property
    def levels(self) -> Floats:
        """The level of each row's link, or else the one that its text predicts, or else 0."""
        is_linked, levels = self.concepts >= 0, self.predictions[:, 0].copy()
        levels[is_linked] = self.ontology.levels[self.concepts[is_linked]]
        return levels

    def _weigh_matches(self, matches: MeaningMatches, text: int) -> sparse.csr_array:
        """Return a softmax over each row's matches, which prefers the catalogue's subjects."""
        index_by_id = {id_: index for index, id_ in enumerate(self.ontology.ids)}
        columns = np.array([index_by_id.get(id_, -1) for id_ in matches.ids])[
            matches.indices[:, text]
        ]
        is_present = columns >= 0  # the ontology may have been amended since the table was trained
        rows = np.repeat(np.arange(len(columns)), is_present.sum(axis=1))
        cosines = matches.cosines[:, text].astype(np.float32)
        weights = build_sparse_matrix(
            np.column_stack([rows, columns[is_present]]),
            len(columns),
            len(self.ontology),
            np.exp(_SOFTMAX_SCALE * (cosines - cosines[:, :1]))[is_present],
        )
        members = self.ontology.subject_members
        totals = (cosines[:, 0].clip(0) ** 2 @ normalize_rows_l1(weights)) @ members
        subject_weights = _MIN_SUBJECT_WEIGHT + np.sqrt(totals / max(totals.max(initial=0), 1e-9))
        return normalize_rows_l1(
            sparse.csr_array(weights * (members * subject_weights).max(axis=1).toarray())
        )
