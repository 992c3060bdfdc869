"""Termhood scores of candidate phrases."""

import numpy as np

from kg.mining.corpus import LineOrigin, Mask, TokenizedCorpus
from kg.mining.lexicon import TokenRole
from kg.mining.phrases import PhraseMentions
from kg.utils.arrays import Floats

_MULTIWORD_RARITY = 10  # assumed ratio of a word's frequency to that of a phrase with it
_NOUN_MARKERS = (TokenRole.ARTICLE, TokenRole.CONNECTOR, TokenRole.PREPOSITION)


def score_phrases(
    corpus: TokenizedCorpus, mentions: PhraseMentions, definition_strengths: Floats
) -> tuple[Floats, dict[str, Floats]]:
    """Return a score >= 0 per phrase, and its components as features for the classifier.

    `definition_strengths` has a value for each mention.
    """
    start, stop, sum_by_phrase = mentions.start, mentions.stop, mentions.sum_by_phrase
    role_before, role_after = corpus.roles[start - 1], corpus.roles[stop]
    count = sum_by_phrase()
    is_boundary = (corpus.roles <= TokenRole.CONNECTOR) | ~corpus.may_be_noun
    is_standalone = is_boundary[start - 1] & is_boundary[stop]  # not nested in a longer name
    standalone_count = sum_by_phrase(is_standalone)
    usage = np.log1p(standalone_count) ** 1.5 * ((standalone_count + 0.5) / (count + 1)) ** 0.25

    is_line = corpus.is_line_end[start - 1] & corpus.is_line_end[stop]
    heading_count, definition_weight = sum_by_phrase(is_line), sum_by_phrase(definition_strengths)
    title_count = sum_by_phrase(is_standalone & (corpus.origins[start] != LineOrigin.TEXT))
    emphasis = (
        (1 + np.log1p(definition_weight))
        * (1 + np.log1p(heading_count))
        * (1 + np.log1p(title_count) / 2)
    )

    noun_count = (
        sum_by_phrase(np.isin(role_before, _NOUN_MARKERS) & (role_after <= TokenRole.CONNECTOR))
        + definition_weight
        + heading_count
    )
    verb_count = sum_by_phrase(role_before == TokenRole.VERB_MARKER) + sum_by_phrase(
        role_after == TokenRole.ARTICLE
    )
    noun_score = (noun_count + 0.25) / (noun_count + 2 * verb_count + 0.1 * count + 1)
    noun_score *= 1 - 0.8 * sum_by_phrase(~corpus.may_be_noun[stop - 1]) / count

    formula_count = sum_by_phrase(
        (role_before == TokenRole.SYMBOL) & (role_after == TokenRole.SYMBOL) & ~is_line
    )
    is_attested = (count >= 2) | (definition_weight >= 2)
    keyness, prose_fraction = _compute_keyness(corpus, mentions), 1 - formula_count / (count + 1)
    generic_penalty, is_proper, has_article = _describe_specificity(corpus, mentions)
    is_incidental_name = is_proper & ~has_article & (emphasis == 1)
    specificity = (1 - generic_penalty) * np.where(is_incidental_name, 0.25, 1)
    scores = usage * emphasis * noun_score * keyness * specificity * prose_fraction * is_attested
    return scores, {
        "count": np.log1p(standalone_count),
        "standalone": np.log((standalone_count + 0.5) / (count + 1)),
        "defined": np.log1p(definition_weight),
        "heading": np.log1p(heading_count),
        "title": np.log1p(title_count),
        "noun": np.log(noun_score),
        "keyness": np.log(keyness),
        "generic": generic_penalty,
        "proper name": is_proper & ~has_article,
        "acronym": sum_by_phrase(corpus.is_acronym[start] & (stop - start == 1)) / count,
        "prose": prose_fraction,
    }


def _compute_keyness(corpus: TokenizedCorpus, mentions: PhraseMentions) -> Floats:
    """Return log(1 + observed / expected count), with general language as the reference."""
    is_word = corpus.roles > TokenRole.CONNECTOR
    count, length, rarity = (
        mentions.sum_by_phrase(),
        mentions.average_token_sums(is_word),
        mentions.average_token_sums(-np.log(corpus.frequencies) * is_word),
    )
    expected = (
        len(corpus)
        * np.exp(-rarity / np.maximum(length, 1))
        / np.where(length > 1.5, _MULTIWORD_RARITY, 1)
    )
    return np.log1p(count / expected)


def _describe_specificity(
    corpus: TokenizedCorpus, mentions: PhraseMentions
) -> tuple[Floats, Mask, Mask]:
    """Return a penalty for "new model" or "section", and masks: capitalized; has an article."""
    first, last = mentions.start, mentions.stop - 1
    count = mentions.sum_by_phrase()
    is_generic = corpus.roles[first] <= TokenRole.GENERIC
    penalty = mentions.sum_by_phrase(is_generic * np.where(first == last, 0.75, 0.5)) / count
    is_capitalized = corpus.is_capitalized & ~corpus.is_acronym
    is_proper = mentions.sum_by_phrase(is_capitalized[first] & is_capitalized[last]) >= 0.9 * count
    has_article = (
        mentions.sum_by_phrase(corpus.roles[first - 1] == TokenRole.ARTICLE) >= 0.1 * count
    )
    return penalty, is_proper, has_article
