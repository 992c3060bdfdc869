"""Lookup of the concepts that a correction may mean, in a catalogue before any row is applied."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from kg.catalogue import Catalogue
from kg.construction.edges import build_concept_matcher, build_edgeless_graph
from kg.graph import LECTURE
from kg.lookup import QUALIFIER_PATTERN, normalize_query
from kg.ontology.linking import link_by_words
from kg.ontology.loading import load_ontology
from kg.ontology.model import Ontology
from kg.ontology.spellings import compute_phrase_key, split_words
from kg.utils.inflection import generate_plural_variants

# A phrase key ignores symbols and combining marks, which matter in formulas and in other scripts.
_LATIN_PHRASE = re.compile(r"[A-Za-z0-9À-ɏ\s\-‐–'’]+")


def group_indices[K](pairs: Iterable[tuple[K, int]]) -> defaultdict[K, list[int]]:
    """Group the indices of (key, index) `pairs` by key."""
    groups: defaultdict[K, list[int]] = defaultdict(list)
    for key, index in pairs:
        groups[key].append(index)
    return groups


class ConceptLookup:
    """Indexes the concepts of `catalogue`. The lectures' text is read only if a row needs it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._graph = build_edgeless_graph(catalogue)
        concepts, aliases = catalogue.concepts, catalogue.curriculum.concept_lists["aliases"]
        origins = catalogue.curriculum.concept_origins or [""] * len(concepts)
        self.is_listed = [not origin for origin in origins]
        self._by_id = {id_: index for index, id_ in enumerate(concepts.ids)}
        self._by_name = group_indices(
            (normalize_query(spelling), index)
            for index, spellings in enumerate(zip(concepts.ids, concepts.names, strict=True))
            for spelling in spellings
        )
        self._by_alias = group_indices(
            (normalize_query(alias), index)
            for index, name in enumerate(concepts.names)
            for alias in (QUALIFIER_PATTERN.sub("", name), *aliases[index])
        )

    def find_exact_matches(self, spelling: str) -> list[list[int]]:
        """Return the concepts that have `spelling` as their id, as their name, and as an alias."""
        key = normalize_query(spelling)
        by_id = [self._by_id[spelling]] if spelling in self._by_id else []
        return [by_id, self._by_name.get(key, []), self._by_alias.get(key, [])]

    def find_variants(self, spelling: str) -> list[int]:
        """Return the mined concepts that differ from `spelling` in number or in orthography."""
        if not _LATIN_PHRASE.fullmatch(spelling) or not (words := split_words(spelling)):
            return []
        keys = map(compute_phrase_key, [words, *generate_plural_variants(words)])
        return [index for key in keys for index in self._mined_by_key.get(key, ())]

    def find_synonyms(self, spelling: str) -> list[int]:
        """Return the mined concepts that are linked to the only ontology sense of `spelling`."""
        has_mined = not all(self.is_listed)
        sense = self.find_only_sense(spelling) if has_mined else -1
        return self._mined_by_sense.get(sense, []) if sense >= 0 else []

    def find_mined_duplicates(self, concept: int) -> list[int]:
        """Return the mined concepts that have the ontology sense of the listed `concept`."""
        if not self.is_listed[concept] or all(self.is_listed) or self.senses[concept] < 0:
            return []
        return self._mined_by_sense.get(self.senses[concept], [])

    def find_only_sense(self, spelling: str) -> int:
        """Return the one ontology concept that `spelling` names, or -1.

        A qualifier selects a subject, as in the id of a mined homonym: "kernel (linear-algebra)".
        """
        ontology, name = self.ontology, QUALIFIER_PATTERN.sub("", spelling)
        if not _LATIN_PHRASE.fullmatch(name):
            return -1
        key = np.array([compute_phrase_key(split_words(name))], np.uint64)
        senses = set(ontology.spellings.concepts[ontology.spellings.find_rows(key)[1]].tolist())
        if qualifier := split_words(spelling[len(name) :]):
            subjects = {s: ontology.subject_keys[ontology.subjects[s]] for s in senses}
            senses = {sense for sense in senses if split_words(subjects[sense]) == qualifier}
        return senses.pop() if len(senses) == 1 else -1

    @cached_property
    def ontology(self) -> Ontology:
        """The catalogue's ontology."""
        return load_ontology(self._catalogue.curriculum.ontology)

    @cached_property
    def senses(self) -> list[int]:
        """For each concept, the ontology concept that it is linked to, or -1."""
        documents = self._graph.get_documents(LECTURE)
        mentions = build_concept_matcher(self._graph).count_mentions(documents)
        return list(link_by_words(self._graph, mentions, self.ontology).concepts.tolist())

    @cached_property
    def _mined_by_key(self) -> dict[int, list[int]]:
        names, lists = self._catalogue.concepts.names, self._catalogue.curriculum.concept_lists
        return group_indices(
            (compute_phrase_key(split_words(spelling)), index)
            for index in self._iterate_mined_concepts()
            for spelling in (names[index], *lists["aliases"][index])
            if _LATIN_PHRASE.fullmatch(spelling)
        )

    @cached_property
    def _mined_by_sense(self) -> dict[int, list[int]]:
        return group_indices((self.senses[i], i) for i in self._iterate_mined_concepts())

    def _iterate_mined_concepts(self) -> Iterator[int]:
        return (index for index, is_listed in enumerate(self.is_listed) if not is_listed)
