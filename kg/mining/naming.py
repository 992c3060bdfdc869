"""Conversion of scored phrases to concepts with a name, aliases and a definition."""

import re
from collections import Counter, defaultdict

import numpy as np

from kg.mining.concept import MinedConcept
from kg.mining.corpus import Mask, TokenizedCorpus
from kg.mining.definitions import DefinitionIndex
from kg.mining.phrases import PhraseMentions
from kg.utils.arrays import Floats, Ints, compute_offsets

_MAX_SAMPLED_MENTIONS = 200  # per phrase, to count its spellings
_MIN_SPELLING_FRACTION = 0.1
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]|\b[A-Z]{2,3}s?\b")


def select_top_concepts(
    corpus: TokenizedCorpus,
    mentions: PhraseMentions,
    definitions: DefinitionIndex,
    scores: Floats,
    max_count: int,
) -> dict[int, MinedConcept]:
    """Map the top phrases to concepts, best first: `max_count`, plus 25% for later merges."""
    ranked = np.argsort(-scores, kind="stable")[
        : min(max_count + max_count // 4, np.count_nonzero(scores))
    ]
    phrase_ranks = np.full(mentions.phrase_count, -1)
    phrase_ranks[ranked] = np.arange(len(ranked))
    ranks = phrase_ranks[mentions.phrase_ids]
    selected = np.flatnonzero(ranks >= 0)
    selected = selected[np.lexsort((mentions.start[selected], ranks[selected]))]
    offsets = compute_offsets(np.bincount(ranks[selected], minlength=len(ranked)))

    is_standalone = ~_detect_nested_spans(
        mentions.start[selected], mentions.stop[selected], len(corpus)
    )

    concepts = {}
    # Tagging takes the longest match, so it never finds a phrase whose mentions are all nested.
    for rank in np.unique(ranks[selected[is_standalone]]):
        mention_indices = selected[offsets[rank] : offsets[rank + 1]]
        concept = _create_concept(
            corpus, mentions, mention_indices[:: 1 + len(mention_indices) // _MAX_SAMPLED_MENTIONS]
        )
        concept.definition, concept.definition_strength = definitions.select_definition(
            mention_indices
        )
        concepts[int(ranked[rank])] = concept
    return concepts


def _detect_nested_spans(start: Ints, stop: Ints, token_count: int) -> Mask:
    max_stop = np.zeros(token_count, stop.dtype)
    np.maximum.at(max_stop, start, stop)
    return (max_stop[start] > stop) | (np.maximum.accumulate(max_stop)[start - 1] >= stop)


def _create_concept(
    corpus: TokenizedCorpus, mentions: PhraseMentions, mention_indices: Ints
) -> MinedConcept:
    """Create a concept named by its shortest frequent spelling, usually the singular."""
    spelling_counts = Counter(
        map(
            corpus.get_text,
            mentions.start[mention_indices].tolist(),
            mentions.stop[mention_indices].tolist(),
        )
    )
    casings: dict[str, list[str]] = defaultdict(list)
    counts: Counter[str] = Counter()
    for spelling, count in spelling_counts.most_common():
        casings[spelling.lower()].append(spelling)
        counts[spelling.lower()] += count
    most_frequent = counts.most_common(1)[0][0]
    frequent_forms = [
        form
        for form, count in counts.most_common()
        if count >= _MIN_SPELLING_FRACTION * len(mention_indices)
        and _find_separators(form) == _find_separators(most_frequent)
    ]
    name = min(frequent_forms or [most_frequent], key=len)

    def select_casing(form: str) -> str:
        """Prefer a frequent mixed-case spelling ("PyTorch"), then frequent lower case."""
        frequent_casings = [
            casing
            for casing in casings[form]
            if spelling_counts[casing] >= _MIN_SPELLING_FRACTION * counts[form]
        ]
        mixed_case = [casing for casing in frequent_casings if _INNER_CAPITAL.search(casing)]
        return (
            mixed_case[0] if mixed_case else form if form in frequent_casings else casings[form][0]
        )

    return MinedConcept(
        select_casing(name), [select_casing(form) for form in counts if form != name]
    )


def _find_separators(spelling: str) -> list[str]:
    return re.findall("[- '’]", spelling)
