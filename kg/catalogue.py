"""A validated course catalogue in canonical order, from which a graph is derived."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kg.diagnostics import Diagnostic
from kg.graph import Curriculum
from kg.utils.arrays import Ints


@dataclass(frozen=True)
class NodeEntries:
    """The concepts, lectures or courses of a catalogue."""

    ids: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Catalogue:
    """The nodes, tags and curriculum of a course graph. Concepts are sorted by id."""

    concepts: NodeEntries
    lectures: NodeEntries
    courses: NodeEntries
    curriculum: Curriculum
    lecture_tags: Ints | None  # (lecture, concept) rows; None if all are derived from the text
    diagnostics: Sequence[Diagnostic]
    lecture_keys: list[list[str]]  # per lecture: its ids and titles in the platform's logs
    marked_terms: list[list[str]]  # per lecture: its headings, and its bold and defined terms
    untagged_lectures: Sequence[int] = ()  # indices of the lectures of sources without tags

    def add_concepts(
        self, concepts: NodeEntries, aliases: list[list[str]], origins: list[str]
    ) -> Catalogue:
        """Insert `concepts`, whose ids must be new, and update the indices in tags and labels."""
        ids, curriculum = self.concepts.ids + concepts.ids, self.curriculum
        order = sorted(range(len(ids)), key=ids.__getitem__)
        new_indices = np.argsort(order)

        def merge_values[T](old_values: list[T], new_values: list[T]) -> list[T]:
            return list(map((old_values + new_values).__getitem__, order))

        def remap_columns(rows: Ints, *columns: int) -> Ints:
            rows = rows.copy()
            rows[:, columns] = new_indices[rows[:, columns]]
            return rows

        return replace(
            self,
            concepts=NodeEntries(
                sorted(ids),
                merge_values(self.concepts.names, concepts.names),
                merge_values(self.concepts.texts, concepts.texts),
            ),
            curriculum=replace(
                curriculum,
                course_tags=remap_columns(curriculum.course_tags, 1),
                prerequisites=remap_columns(curriculum.prerequisites, 0, 1),
                concept_origins=merge_values(
                    curriculum.concept_origins or [""] * len(self.concepts), origins
                ),
                concept_lists={
                    name: merge_values(
                        lists, aliases if name == "aliases" else [[] for _ in aliases]
                    )
                    for name, lists in curriculum.concept_lists.items()
                },
            ),
            lecture_tags=None if self.lecture_tags is None else remap_columns(self.lecture_tags, 1),
        )
