"""Pattern-based detection of defining sentences."""

import numpy as np

from kg.mining.corpus import PADDING, LineOrigin, Mask, TokenizedCorpus
from kg.mining.lexicon import TokenRole
from kg.mining.phrases import PhraseMentions
from kg.utils.arrays import Floats, Ints

# Lengths are in tokens.
_MAX_SENTENCE_LENGTH, _TYPICAL_SENTENCE_LENGTH, _CONTEXT_LENGTH = 70, 30, 25
_MIN_PREDICATE_LENGTH = _MIN_PREFIX_LENGTH = 4
_MAX_SYMBOL_FRACTION = 0.4
_MIN_RELATIVE_FREQUENCY = 0.5  # of the phrase's highest mention count in any lecture


class DefinitionIndex:
    """The sentence of each mention, and in `strengths` the weight of its definition pattern."""

    def __init__(self, corpus: TokenizedCorpus, mentions: PhraseMentions) -> None:
        self._corpus, self._mentions = corpus, mentions
        grammar, roles = corpus.lexicon.grammar, corpus.roles
        start, stop = mentions.start, mentions.stop
        is_end = _detect_sentence_ends(corpus)
        self._sentence_ends = np.flatnonzero(is_end)
        sentence_ids = np.cumsum(is_end)[start - 1]
        self._sentence_first, self._sentence_last = (
            self._sentence_ends[sentence_ids - 1] + 1,
            self._sentence_ends[sentence_ids],
        )
        self._is_anaphor = corpus.get_word_mask(grammar.anaphors)
        length = self._sentence_last - self._sentence_first
        is_unpunctuated = length > _MAX_SENTENCE_LENGTH

        subject_start = start - (roles[start - 1] == TokenRole.ARTICLE)
        starts_sentence = subject_start == self._sentence_first
        starts_clause = corpus.get_word_mask(f", : {grammar.clause_openers}")[subject_start - 1]
        # In unpunctuated speech, only an indefinite article marks the start of a definition.
        is_indefinite = (subject_start < start) & ~corpus.get_word_mask(grammar.definite_articles)[
            subject_start
        ]
        starts_clause |= (
            is_unpunctuated & is_indefinite & (roles[subject_start - 1] >= TokenRole.GENERIC)
        )
        is_subject = (starts_sentence | starts_clause) & ~self._is_anaphor[subject_start]
        predicate_start = self._skip_parentheticals()[stop]

        copulas, complements = corpus.find_phrases(grammar.copulas)
        is_copula = corpus.build_mask(
            copulas[~corpus.get_word_mask(grammar.remark_markers)[complements]]
        )
        is_defining = corpus.build_mask(corpus.find_phrases(grammar.defining_patterns)[0])
        is_quoted = corpus.get_word_mask("\" “ ' ‘ « 「")[start - 1]
        name_start = start - is_quoted
        name_start -= roles[name_start - 1] == TokenRole.ARTICLE
        is_named, is_loosely_named = (
            corpus.build_mask(corpus.find_phrases(patterns)[1])[name_start]
            & (roles[stop] < TokenRole.CONNECTOR)
            for patterns in (grammar.naming_patterns, grammar.weak_naming_patterns)
        )
        is_used = ~corpus.build_mask(corpus.find_phrases(grammar.name_explanations)[1])[name_start]
        is_named, is_loosely_named = is_named & is_used, is_loosely_named & is_used
        self._is_named = is_named | is_loosely_named
        is_glossary_entry = (
            corpus.is_line_end[start - 1]
            & corpus.get_word_mask(":")[stop]
            & ~corpus.is_capitalized[stop + 1]
        )
        # "The mean is the ..." describes an instance as often as it defines the term.
        is_general = ~corpus.get_word_mask(grammar.definite_articles)[subject_start]
        pattern_weights = np.select(
            [
                is_subject & is_defining[predicate_start],
                starts_sentence & is_subject & is_copula[predicate_start] & is_general,
                is_named,
                is_subject & is_copula[predicate_start] & (is_general | ~is_unpunctuated),
                is_loosely_named & ~is_unpunctuated,
                is_glossary_entry,
            ],
            [3.0, 2.5, 2.0, 1.0, 0.9, 0.5],
        )
        symbol_counts = np.cumsum(roles == TokenRole.SYMBOL)
        is_prose = (
            symbol_counts[self._sentence_last - 1] - symbol_counts[self._sentence_first - 1]
            <= _MAX_SYMBOL_FRACTION * length
        )
        is_statement = is_unpunctuated | ~corpus.get_word_mask("?")[self._sentence_last]
        has_content = self._is_named | (
            self._sentence_last - predicate_start > _MIN_PREDICATE_LENGTH
        )
        is_text = corpus.origins[start] == LineOrigin.TEXT
        self.strengths: Floats = pattern_weights * (is_prose & is_statement & has_content & is_text)

    def select_definition(self, mention_indices: Ints) -> tuple[str, float]:
        """Return the best defining sentence among one phrase's mentions, and its strength.

        A lecture with many mentions is likely to define the phrase. A weak pattern counts only in
        such a lecture, or in the first that has the phrase. Without a match, return ("", 0).
        """
        lectures = self._corpus.lecture_indices[self._mentions.start[mention_indices]]
        relative_frequency = np.bincount(lectures)[lectures]
        relative_frequency = np.maximum(
            relative_frequency / relative_frequency.max(),
            _MIN_RELATIVE_FREQUENCY * (lectures == lectures.min()),
        )
        strengths = self.strengths[mention_indices]
        scores = (
            strengths
            * (1 + np.sqrt(relative_frequency))
            * ((strengths > 1) | (relative_frequency >= _MIN_RELATIVE_FREQUENCY))
        )
        if not scores.any():
            return "", 0
        best_index = scores.argmax()
        return self._extract_sentence(mention_indices[best_index]), strengths[best_index]

    def _extract_sentence(self, mention: int) -> str:
        """Return the mention's sentence, or a window around it in unpunctuated speech."""
        first, last = int(self._sentence_first[mention]), int(self._sentence_last[mention])
        start, stop = int(self._mentions.start[mention]), int(self._mentions.stop[mention])
        corpus, is_named = self._corpus, self._is_named[mention]
        if last - first > _MAX_SENTENCE_LENGTH:
            if is_named:
                window_start, window_last = (
                    max(first, start - _CONTEXT_LENGTH),
                    min(last, stop + _CONTEXT_LENGTH // 2),
                )
            else:
                window_start = start - int(corpus.roles[start - 1] == TokenRole.ARTICLE)
                window_last = min(last, stop + _CONTEXT_LENGTH)
            prefix, suffix = (
                "… " * bool(is_named and window_start > first),
                " …" * (window_last < last),
            )
            return prefix + corpus.get_text(window_start, window_last + 1) + suffix
        # "This is called a loss" needs the previous sentence as context.
        needs_context = self._is_anaphor[first] or start - first <= _MIN_PREFIX_LENGTH
        if is_named and needs_context and not corpus.is_line_end[first - 1]:
            previous_start = (
                int(self._sentence_ends[np.searchsorted(self._sentence_ends, first - 1) - 1]) + 1
            )
            first = previous_start if first - previous_start <= _MAX_SENTENCE_LENGTH else first
        return corpus.get_text(first, last + 1).lstrip(")]”» ")

    def _skip_parentheticals(self) -> Ints:
        """Map each position to itself, or to the position after the parenthetical it opens."""
        corpus = self._corpus
        positions = np.arange(len(corpus))
        open_positions, is_close = (
            np.flatnonzero(corpus.get_word_mask("(")),
            corpus.get_word_mask(")"),
        )
        for length in range(PADDING - 2, 0, -1):
            closed = open_positions[is_close[open_positions + length]]
            positions[closed] = closed + length + 1
        return positions


def _detect_sentence_ends(corpus: TokenizedCorpus) -> Mask:
    is_end = corpus.is_line_end | corpus.get_word_mask("。 ! ?")
    precedes_capital = np.roll(corpus.is_capitalized & corpus.has_leading_space, -1)
    is_end |= corpus.get_word_mask(".") & precedes_capital
    # Some captions have no full stops, but do begin a sentence with "The" or "We".
    sentence_ids = np.cumsum(is_end)
    is_long = np.bincount(sentence_ids)[sentence_ids] > _TYPICAL_SENTENCE_LENGTH
    is_stop_word = (corpus.roles > TokenRole.SYMBOL) & (corpus.roles <= TokenRole.CONNECTOR)
    is_stop_word &= ~corpus.get_word_mask("i i'm i'll i've i'd")
    return is_end | (is_long & precedes_capital & np.roll(is_stop_word, -1))
