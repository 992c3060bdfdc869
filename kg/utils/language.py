"""Language identification, with results as ISO 639 codes."""

import re

ENGLISH_FUNCTION_WORDS = frozenset(
    {"the", "and", "that", "this", "with", "you", "your", "from", "which", "what", "how", "are"}
    | {"it", "its", "be", "have", "not", "or", "can", "if"}
)
_WORD = re.compile(r"[a-z]+|[\u3040-\ud7af]|[^\W\d_]+")
_SAMPLE_LENGTH = 2000
_MIN_ENGLISH_COUNT, _MIN_ENGLISH_SHARE = 15, 0.12


def detect_language(text: str) -> str:
    """Return the language of the first 2,000 characters of `text`."""
    sample = text[:_SAMPLE_LENGTH]
    words = _WORD.findall(sample.lower())
    # Loading the classifier takes a third of a small build, and plain English needs none.
    english_count = sum(word in ENGLISH_FUNCTION_WORDS for word in words)
    if english_count >= max(_MIN_ENGLISH_COUNT, _MIN_ENGLISH_SHARE * len(words)):
        return "en"
    return classify_language(sample)[0]


def classify_language(text: str) -> tuple[str, float]:
    """Run the classifier on all of `text`.

    Return the likeliest language, and the relative log-likelihood by which English trails it.
    """
    from py3langid import rank

    ranking = rank(text)
    language, score = ranking[0]
    return language, 1 - score / dict(ranking)["en"]
