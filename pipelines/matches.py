"""The result records of queries."""

import re
from dataclasses import dataclass

from kg.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")  # Python's escape for undecodable bytes in sys.argv


@dataclass(frozen=True)
class Match:
    """A node in a query result."""

    id: str
    type: str
    name: str
    score: float


@dataclass(frozen=True)
class PairMatch(Match):
    """A node and the other member of a similar pair."""

    other: str
    other_name: str


@dataclass(frozen=True)
class PassageMatch(Match):
    """A lecture with its best passage. Each part of the position is None where it is unknown."""

    text: str
    start: float | None  # seconds
    end: float | None  # seconds
    page: int | None  # the page or slide, from 1
    url: str | None  # the link to the passage, else to the lecture


@dataclass(frozen=True)
class EvidencePath:
    """A path from a predicted triple's head to its tail."""

    confidence: float  # how often a path with these relations ends at a true answer
    triples: list[tuple[str, str, str]]  # (head id, relation, tail id), as the graph holds them
    text: str


@dataclass(frozen=True)
class LinkMatch(Match):
    """A predicted end of a triple. Its score is a probability."""

    evidence: list[EvidencePath]


def validate_query_text(text: str) -> str:
    """Return `text`, or raise an `InputError` if it is blank or not valid Unicode."""
    if not text.strip():
        raise InputError("The query text is empty. Pass at least one word.")
    if _SURROGATE.search(text):
        raise InputError("The query text is not valid Unicode. Set the terminal to UTF-8.")
    return text


def validate_k(k: int) -> int:
    """Return the result count `k`, or raise an `InputError` if it is below 1."""
    if k < 1:
        raise InputError(f"k must be >= 1, got {k}.")
    return k
