"""An index of where concepts are mentioned and where they are taught."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from kg.construction.edges import build_concept_matcher, build_tag_matrix
from kg.graph import COURSE, LECTURE, Graph, Split, require_course_graph
from kg.utils.sparse import binarize_matrix, build_sparse_matrix, get_nonzero_entries

if TYPE_CHECKING:
    from kg.construction.definitions import DefinitionMentions
    from kg.construction.tagging import ConceptMatcher

TITLE_WEIGHT = 4
_MIN_TAUGHT_RATIO = 0.4  # of the concept's highest weighted mention count in the course


class MentionIndex:
    """Lazily computed matrices of the concept mentions in a course graph's texts and tags."""

    def __init__(self, graph: Graph, split: Split | None = None) -> None:
        """Index `graph`, using only the tags of `split` if it is given."""
        self.graph, self.tags = require_course_graph(graph), build_tag_matrix(graph, split)

    @cached_property
    def matcher(self) -> ConceptMatcher:
        """The matcher for the graph's concepts."""
        return build_concept_matcher(self.graph)

    @cached_property
    def definitions(self) -> DefinitionMentions:
        """The mentions of concepts in each concept's definition."""
        from kg.construction.definitions import find_definition_mentions  # imports polars

        return find_definition_mentions(self.graph, self.tags, self.matcher)

    @cached_property
    def title_mentions(self) -> sparse.csr_array:
        """Lectures x concepts: 1 where the title names the concept."""
        return binarize_matrix(
            self.matcher.count_mentions(self.graph.names[self.graph.get_node_slice(LECTURE)])
        )

    @cached_property
    def weighted_mentions(self) -> sparse.csr_array:
        """Lectures x concepts: mention counts, times `TITLE_WEIGHT` where the title matches."""
        return sparse.csr_array(self.tags + (TITLE_WEIGHT - 1) * self.tags * self.title_mentions)

    @cached_property
    def first_taught(self) -> sparse.csr_array:
        """Concepts x courses: the 1-based index of the first lecture that teaches the concept."""
        pairs, weights = get_nonzero_entries(self.weighted_mentions.T.tocsr())
        concept_courses = np.column_stack(
            [pairs[:, 0], self.graph.curriculum.lecture_course[pairs[:, 1]]]
        )
        # Lectures are grouped by course, so each (concept, course) is one run.
        run_starts = np.flatnonzero(np.diff(concept_courses, axis=0, prepend=-1).any(axis=1))
        max_weights = np.repeat(
            np.maximum.reduceat(weights, run_starts), np.diff(run_starts, append=len(pairs))
        )
        taught_in = np.where(weights >= _MIN_TAUGHT_RATIO * max_weights, pairs[:, 1] + 1, np.inf)
        first_lectures = np.minimum.reduceat(taught_in, run_starts).astype(np.float32)
        return build_sparse_matrix(
            concept_courses[run_starts],
            self.tags.shape[1],
            self.graph.count_nodes(COURSE),
            first_lectures,
        )
