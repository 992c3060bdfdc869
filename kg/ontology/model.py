"""The ontology in memory: concepts with their subjects, levels and prerequisites."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kg.ontology.spellings import SpellingIndex
from kg.utils.arrays import Bools, Floats, Ints
from kg.utils.sparse import binarize_matrix, build_sparse_matrix, get_row_entries


@dataclass(frozen=True)
class Ontology:
    """Subjects, sections and concepts, each numbered from 0. A concept's id is ``subject:name``."""

    subject_keys: list[str]
    subject_titles: list[str]
    is_custom_subject: Bools  # whether a user's file defines or amends it
    section_titles: list[str]
    section_subjects: Ints
    names: list[str]
    definitions: list[str]
    alias_lists: list[str]  # each joined by semicolons
    sections: Ints  # the section that defines each concept
    references: Ints  # (section, concept) rows: where other subjects list a concept
    edges: Ints  # (prerequisite, concept) rows
    # For each concept: the level, and the generality: its log PageRank along prerequisite edges.
    attributes: Floats
    spellings: SpellingIndex
    word_keys: Ints  # sorted hashes of the words in spellings of several words
    word_role_counts: Ints  # (words, 2): how often each is a modifier, and the last word
    digest: str  # of the files

    def __len__(self) -> int:
        return len(self.names)

    @property
    def levels(self) -> Floats:
        """The level of each concept, from 1 (primary school) to 6 (graduate)."""
        return self.attributes[:, 0]

    @cached_property
    def subjects(self) -> Ints:
        """The subject that defines each concept."""
        return self.section_subjects[self.sections]

    @cached_property
    def ids(self) -> list[str]:
        """The id of each concept."""
        return [
            f"{self.subject_keys[subject]}:{name}"
            for subject, name in zip(self.subjects.tolist(), self.names, strict=True)
        ]

    @cached_property
    def parents(self) -> sparse.csr_array:
        """Concepts x concepts: 1 where the column is a direct prerequisite of the row."""
        return build_sparse_matrix(self.edges[:, ::-1], len(self), len(self))

    @cached_property
    def section_members(self) -> sparse.csr_array:
        """Concepts x sections: 1 where the section defines or lists the concept."""
        rows = np.column_stack([np.arange(len(self)), self.sections])
        rows = np.concatenate([rows, self.references[:, ::-1]])
        return binarize_matrix(build_sparse_matrix(rows, len(self), len(self.section_titles)))

    @cached_property
    def subject_members(self) -> sparse.csr_array:
        """Concepts x subjects: 1 where the subject defines or lists the concept."""
        rows = np.column_stack([np.arange(len(self.section_titles)), self.section_subjects])
        subjects = build_sparse_matrix(rows, len(rows), len(self.subject_keys))
        return binarize_matrix(self.section_members @ subjects)

    def get_aliases(self, concept: int) -> list[str]:
        """Return the aliases of `concept`."""
        return list(filter(None, self.alias_lists[concept].split(";")))

    def get_parents(self, concept: int) -> list[int]:
        """Return the direct prerequisites of `concept`."""
        return list(get_row_entries(self.parents, concept)[0].tolist())
