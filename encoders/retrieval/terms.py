"""Conversion of text to the stemmed terms of the keyword index."""

import re
import unicodedata
from contextlib import suppress

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

type Phrase = tuple[str, ...]  # consecutive terms

_STEMMERS = {
    **{"ar": "arabic", "da": "danish", "de": "german", "el": "greek", "es": "spanish"},
    **{"fi": "finnish", "fr": "french", "hu": "hungarian", "it": "italian", "nl": "dutch"},
    **{"no": "norwegian", "pt": "portuguese", "ro": "romanian", "ru": "russian"},
    **{"sv": "swedish", "ta": "tamil", "tr": "turkish"},
}
_MAX_TERM_BYTES = 60
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: words are not, or not only, split by spaces.
_UNSPACED_RUN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
)
# Words that are frequent in questions and rare in textbooks, so that IDF would overweight them.
_QUESTION_WORD = re.compile(
    r"\b(?:how|what|why|when|where|which|who|do|does|did|i|my|me|we|you|your|can|could|should"
    r"|would|so|about|from|have|has|am|were|been|get)\b|(?:n['’]t|['’]s)\b"
    "|为什么|什么是|是什么|什么|怎么样|怎么|怎样|如何|哪些|请问|[的吗呢]",
    re.IGNORECASE,
)


class TermAnalyzer:
    """Splits and stems text in the ISO 639 `language`; as English if that has no stemmer."""

    def __init__(self, language: str) -> None:
        self._stemmer = _STEMMERS.get(language, "english")
        self.tokenizer = self._build_tokenizer(remove_stop_words=False)

    def extract_terms(self, text: str) -> Phrase:
        """Return all terms of `text`, in order."""
        return tuple(self.tokenizer.analyze(prepare_text(text)))

    def extract_content_terms(self, query: str) -> set[str]:
        """Return the terms of `query` other than stop words; all of them if none would be left."""
        tokenizer = self._build_tokenizer(remove_stop_words=True)
        terms = tokenizer.analyze(prepare_text(_QUESTION_WORD.sub(" ", query)))
        all_terms = set(self.extract_terms(query))
        return all_terms.intersection(terms) or all_terms

    def _build_tokenizer(self, remove_stop_words: bool) -> TextAnalyzer:
        builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase())
        if remove_stop_words:
            with suppress(ValueError):  # some languages have a stemmer but no list
                builder = builder.filter(Filter.stopword(self._stemmer))
        builder = builder.filter(Filter.remove_long(_MAX_TERM_BYTES))
        return builder.filter(Filter.stemmer(self._stemmer)).filter(Filter.ascii_fold()).build()


def prepare_text(text: str) -> str:
    """Return the tokenizer's input. Unspaced scripts become characters and character bigrams."""
    if not text.isascii():
        text = _UNSPACED_RUN.sub(_split_run, unicodedata.normalize("NFKC", text))
    return text.replace("++", "plusplus ").replace("C#", "Csharp ")


def _split_run(match: re.Match[str]) -> str:
    """Interleave characters and bigrams, so that a substring's terms stay consecutive."""
    run = match[0]
    return "".join(f" {run[i]} {run[i : i + 2]}" for i in range(len(run) - 1)) + f" {run[-1]} "
