"""What the ontology adds to a path: levels, senses, and prerequisites that the graph lacks."""

from functools import cached_property

import numpy as np
from scipy import sparse

from kg import __version__
from kg.construction.mention_index import TITLE_WEIGHT
from kg.graph import COURSE, LECTURE, CourseGraph
from kg.io.cache import ArrayCache
from kg.ontology.loading import load_ontology
from kg.ontology.spellings import compute_phrase_key, split_words
from kg.utils.arrays import Floats, Ints
from kg.utils.sparse import (
    binarize_matrix,
    build_membership_matrix,
    build_sparse_matrix,
    get_nonzero_entries,
    get_row_entries,
)
from kg.utils.text import normalize_name

ID_PREFIX = "ontology:"
_MIN_ALIAS_LENGTH = 3
_RIVAL_SENSE_RATIO, _MIN_RIVAL_FIT = 2.0, 0.1


class OntologyGuide:
    """Relates a graph to its ontology.

    An ontology concept that the graph lacks is an *external node*, numbered after the graph's own.
    """

    def __init__(
        self, graph: CourseGraph, tags: sparse.csr_array, senses: Ints, course_subjects: Floats
    ) -> None:
        """`senses` and `course_subjects` are `ConceptLinks.concepts` and those of `WordLinks`."""
        self._graph, self._tags = graph, tags
        self._senses, self._course_subjects = senses, course_subjects
        self._ontology, self._linked_senses = (
            load_ontology(graph.curriculum.ontology),
            set(senses.tolist()),
        )

    def is_external(self, node: int) -> bool:
        """Return whether `node` is an ontology concept that the graph lacks."""
        return node >= len(self._graph.ids)

    def get_id_and_name(self, node: int) -> tuple[str, str]:
        """Return the id and the name of any node."""
        if not self.is_external(node):
            return self._graph.ids[node], self._graph.names[node]
        sense = self._get_sense(node)
        return ID_PREFIX + self._ontology.ids[sense], self._ontology.names[sense]

    def find_external_nodes(self, query: str) -> list[int]:
        """Return the external nodes with the id, name or alias `query`."""
        subject, _, name = normalize_name(query).removeprefix(ID_PREFIX).rpartition(":")
        return [
            len(self._graph.ids) + sense
            for sense in self._find_senses(name)
            if subject in ("", self._ontology.subject_keys[self._ontology.subjects[sense]])
        ]

    def get_ontology_entry(self, node: int) -> tuple[str, str] | None:
        """Return the ontology's id and definition of a concept, or None if it is not linked."""
        sense = self._get_sense(node)
        return (
            (self._ontology.ids[sense], self._ontology.definitions[sense]) if sense >= 0 else None
        )

    def get_level(self, node: int) -> float:
        """Return the level of a concept, or NaN if it is not linked."""
        return (
            float(self._ontology.levels[sense]) if (sense := self._get_sense(node)) >= 0 else np.nan
        )

    @cached_property
    def course_levels(self) -> Floats:
        """The mean level of each course's linked concepts, specific ones weighted most; or NaN."""
        graph, linked = self._graph, np.flatnonzero(self._senses >= 0)
        levels, generalities = self._ontology.attributes[self._senses[linked]].T
        courses = build_membership_matrix(
            graph.curriculum.lecture_course, graph.count_nodes(COURSE)
        )
        weights = sparse.csr_array(courses @ self._tags[:, linked]).log1p() * np.exp(
            -generalities / 2
        )
        with np.errstate(invalid="ignore"):
            return np.asarray((weights @ levels) / weights.sum(axis=1))

    def get_external_parents(self, concept: int) -> list[int]:
        """Return the direct prerequisites of `concept` that the graph lacks."""
        parents = (
            self._ontology.get_parents(sense) if (sense := self._get_sense(concept)) >= 0 else []
        )
        return [len(self._graph.ids) + p for p in parents if p not in self._linked_senses]

    def compute_course_fits(self, node: int) -> Floats:
        """Return how much each course is about the concept's subject: 0 to 1.

        It is -1 for a course whose subject gives the concept's name another sense.
        """
        if (sense := self._get_sense(node)) < 0:
            return np.zeros(len(self._course_subjects))
        name, members = self.get_id_and_name(node)[1], self._ontology.subject_members
        fits, *rival_fits = (
            self._course_subjects[:, get_row_entries(members, i)[0]].max(axis=1)
            for i in (sense, *self._find_senses(name))
        )
        rival_fit = np.max([0 * fits, *rival_fits], axis=0)
        return np.where(rival_fit > np.maximum(_RIVAL_SENSE_RATIO * fits, _MIN_RIVAL_FIT), -1, fits)

    def get_external_mentions(self, node: int) -> tuple[Ints, Floats]:
        """Return the lectures that name an external parent, and the weighted mention counts."""
        return get_row_entries(self._external_mentions, self._get_sense(node))

    def _get_sense(self, node: int) -> int:
        return node - len(self._graph.ids) if self.is_external(node) else int(self._senses[node])

    def _find_senses(self, name: str) -> list[int]:
        index = self._ontology.spellings
        rows = index.find_rows(np.array([compute_phrase_key(split_words(name))], np.uint64))[1]
        return list(index.concepts[rows].tolist())

    @cached_property
    def _external_mentions(self) -> sparse.csr_array:
        """Ontology concepts x lectures. It is cached on disk, as it reads all of the text."""
        graph, ontology = self._graph, self._ontology
        parents = np.setdiff1d(
            ontology.parents[self._senses[self._senses >= 0]].indices, self._senses
        )
        cache = ArrayCache("external-mentions", __version__)
        key = f"{graph.fingerprint} {ontology.digest} {parents.tolist()}"
        if (rows := cache.get([key]).get(key)) is None:
            from kg.construction.tagging import ConceptMatcher  # polars is slow to import

            spellings = [
                [ontology.names[parent], *ontology.get_aliases(parent)] for parent in parents
            ]
            spellings = [[s for s in row if len(s) >= _MIN_ALIAS_LENGTH] for row in spellings]
            # The graph's own names take the longer matches: "k-means" is no mention of "mean".
            aliases = graph.curriculum.concept_lists["aliases"]
            matcher = ConceptMatcher(
                spellings + [[graph.names[c], *aliases[c]] for c in graph.concept_nodes]
            )
            counts, titles = (
                matcher.count_mentions(texts)[:, : len(parents)]
                for texts in (
                    graph.get_documents(LECTURE),
                    graph.names[graph.get_node_slice(LECTURE)],
                )
            )
            pairs, weights = get_nonzero_entries(
                counts + (TITLE_WEIGHT - 1) * counts * binarize_matrix(titles)
            )
            rows = np.column_stack([parents[pairs[:, 1]], pairs[:, 0], weights]).astype(np.int32)
            cache.put({key: rows})
        return build_sparse_matrix(
            rows, len(ontology), graph.count_nodes(LECTURE), rows[:, 2].astype(np.float32)
        )
