"""Merging of equivalent concepts: acronyms with their long forms, and spelling variants."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from kg.mining.concept import MinedConcept
from kg.mining.corpus import PADDING, TokenizedCorpus
from kg.mining.lexicon import Lexicon, TokenRole

_REDUNDANT_HEAD = re.compile(
    r" (algorithm|approach|function|loss|method|model|problem|procedure|technique|task)s?$"
)
_MAX_COMPLETIONS = 20
_MIN_INFERRED_ACRONYM_LENGTH = 3  # for acronyms that the text never expands


def merge_duplicate_concepts(
    candidates: Iterable[tuple[MinedConcept, Lexicon]],
) -> list[MinedConcept]:
    """Merge each concept into the first one that has its name as a spelling, or the reverse.

    Two concepts of the ontology merge only if they are the same. They may share a name, but an
    alias is retained only by the first concept that has it.
    """
    unique_concepts = []
    by_id: dict[str, MinedConcept] = {}
    by_name: dict[str, MinedConcept] = {}
    by_spelling: dict[str, MinedConcept] = {}
    for concept, lexicon in candidates:
        name_keys = lexicon.get_variant_keys(concept.name)
        alias_keys = {alias: lexicon.get_variant_keys(alias) for alias in concept.aliases}
        similar = [*map(by_spelling.get, name_keys), *map(by_name.get, chain(*alias_keys.values()))]
        duplicate = by_id.get(concept.ontology_id) or next(
            (
                other
                for other in similar
                if other and not (other.ontology_id and concept.ontology_id)
            ),
            None,
        )
        target = duplicate or concept
        concept.aliases = [
            alias
            for alias, keys in alias_keys.items()
            if keys[-1] in name_keys or all(by_spelling.get(key, target) is target for key in keys)
        ]
        if duplicate:
            duplicate.merge_concept(concept)
        else:
            unique_concepts.append(concept)
            by_name |= dict.fromkeys(name_keys, concept)
        if concept.ontology_id:
            by_id[concept.ontology_id] = target
        for key in chain(name_keys, *alias_keys.values()):
            by_spelling.setdefault(key, target)
    return unique_concepts


def merge_redundant_names(concepts: list[MinedConcept]) -> list[MinedConcept]:
    """Merge into the ontology's concepts their padded and shortened names.

    "Gradient descent algorithm" is "gradient descent", and "recurrent net" is "recurrent network".
    """
    known = {
        s.lower(): concept for concept in concepts if concept.ontology_id for s in concept.spellings
    }
    sorted_spellings, retained = sorted(known), []
    for concept in concepts:
        name = concept.name.lower()
        stem, start = _REDUNDANT_HEAD.sub("", name), bisect_left(sorted_spellings, name)
        completions = {
            known[s]
            for s in sorted_spellings[start : start + _MAX_COMPLETIONS]
            if s.startswith(name)
        }
        if concept.ontology_id or " " not in name:
            retained.append(concept)
        elif re.search("[- ]", stem) and stem in known:
            known[stem].merge_concept(MinedConcept(concept.name, concept.aliases))
        elif len(completions) == 1:
            completions.pop().merge_concept(MinedConcept(concept.name, concept.aliases))
        else:
            retained.append(concept)
    return retained


def add_acronyms(concepts: Sequence[MinedConcept], corpus: TokenizedCorpus) -> None:
    """Add each long form's acronym to its aliases, and each acronym's long form."""
    by_name = {concept.name.lower(): concept for concept in concepts}
    by_initials = defaultdict(list)
    for concept in concepts:
        for initials in _get_initials(concept.name, corpus.lexicon):
            by_initials[initials].append(concept)

    # Tagging ignores letter case, so "MAP" is no alias in a text about maps.
    uppercase_fraction = np.bincount(corpus.word_ids, corpus.is_acronym) / np.bincount(
        corpus.word_ids
    )
    positions = np.flatnonzero(corpus.is_acronym & (uppercase_fraction[corpus.word_ids] >= 0.5))
    is_bracketed = (
        corpus.get_word_mask("(")[positions - 1] & corpus.get_word_mask(")")[positions + 1]
    )
    expanded_acronyms = set()
    for position in positions[is_bracketed].tolist():
        acronym = corpus.get_text(position, position + 1).removesuffix("s")
        for length in range(PADDING - 1, 0, -1):
            long_form = corpus.get_text(position - 1 - length, position - 1)
            is_delimited = corpus.roles[position - 2 - length] <= TokenRole.CONNECTOR
            is_translation = (
                is_delimited and long_form in by_name and not re.search("[A-Za-z]", long_form)
            )
            if is_translation or acronym in _get_initials(long_form, corpus.lexicon):
                expanded_acronyms.add(acronym)
                if long_form.lower() in by_name:
                    by_name[long_form.lower()].merge_concept(MinedConcept(acronym))
                elif acronym.lower() in by_name:
                    by_name[acronym.lower()].merge_concept(MinedConcept(long_form))
                break

    _, first_indices = np.unique(corpus.word_ids[positions], return_index=True)
    for position in positions[first_indices].tolist():
        acronym = corpus.get_text(position, position + 1).removesuffix("s")
        is_inferable = (
            len(acronym) >= _MIN_INFERRED_ACRONYM_LENGTH and acronym not in expanded_acronyms
        )
        if is_inferable and len(matches := by_initials[acronym]) == 1:
            matches[0].merge_concept(MinedConcept(acronym))


def _get_initials(phrase: str, lexicon: Lexicon) -> set[str]:
    """Return the initials of `phrase`, with and without connectors such as "of"."""
    words = re.split("[- ]", phrase.lower())
    connectors = lexicon.grammar.connectors.split()
    if len(words) < 2 or words[0] in connectors or not all(map(str.isalnum, words)):
        return set()
    return {
        "".join(word[0] for word in words if word not in skipped).upper()
        for skipped in ((), connectors)
    }
