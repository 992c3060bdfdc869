"""BM25 scores of lectures or passages, from a tantivy index."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from tantivy import Index, IndexWriter, Occur, Query, SchemaBuilder

from encoders.retrieval.terms import Phrase, TermAnalyzer

_WRITER_HEAP_BYTES = 128_000_000
_SYNONYM_WEIGHT, _BIGRAM_WEIGHT = 0.8, 0.15
_MIN_MISSPELLED_LENGTH, _MAX_SPELLING_CANDIDATES, _MIN_SPELLING_RATIO = 4, 2000, 0.82
_SCHEMA = (
    SchemaBuilder()
    .add_text_field("text", tokenizer_name="terms")
    .add_integer_field("row", fast=True)
    .add_integer_field("lecture", indexed=True)
    .add_integer_field("course", indexed=True)
    .build()
)


@dataclass(frozen=True)
class KeywordQuery:
    """An analyzed query."""

    # Each group has content terms, and the synonyms that may replace all of them.
    groups: list[tuple[Phrase, list[Phrase]]]
    bigrams: list[Phrase]  # adjacent content terms
    concepts: list[int]  # the graph's concepts that the query names

    @property
    def is_concept_lookup(self) -> bool:
        """Whether the content terms are one concept's name, as in "What is entropy?"."""
        return len(self.groups) == 1 and bool(self.concepts)

    def collect_terms(self) -> set[str]:
        """Return the content terms and the terms of their synonyms."""
        return {term for terms, synonyms in self.groups for term in chain(terms, *synonyms)}


class Bm25Index:
    """Documents with the fields ``text``, ``row``, ``lecture`` and ``course``.

    The index is in `directory`, or with None in memory. Searches are thread-safe.
    """

    def __init__(self, directory: Path | None, analyzer: TermAnalyzer) -> None:
        if directory:
            directory.mkdir(exist_ok=True)
        self._index = Index(_SCHEMA, str(directory) if directory else None)
        self._index.register_tokenizer("terms", analyzer.tokenizer)
        self._index.config_reader("manual")  # the default polls the directory on a thread
        self._searcher = self._index.searcher()

    @contextmanager
    def open_writer(self) -> Iterator[IndexWriter]:
        """Yield a writer, and commit its documents if the block succeeds."""
        with self._index.writer(_WRITER_HEAP_BYTES, num_threads=1) as writer:
            yield writer
        self._index.reload()
        self._searcher = self._index.searcher()

    def retrieve_rows(
        self, query: KeywordQuery, limit: int, courses: Collection[int] = ()
    ) -> list[int]:
        """Return the rows of the top `limit` documents of `courses`, by default of all.

        Bigrams are ignored, as they would read the positions of frequent terms in all documents.
        """
        return list(self._search(self._build_clauses(query), limit, "course", courses))

    def score_rows(
        self, query: KeywordQuery, limit: int, lectures: Collection[int]
    ) -> dict[int, float]:
        """Return the scores of the top `limit` documents of `lectures` by row, the best first."""
        bigrams = [Query.boost_query(_match_phrase(pair), _BIGRAM_WEIGHT) for pair in query.bigrams]
        return self._search(self._build_clauses(query) + bigrams, limit, "lecture", lectures)

    def correct_spelling(self, term: str) -> str | None:
        """If no document has `term`, return a similar indexed term with the same first letters."""
        if len(term) < _MIN_MISSPELLED_LENGTH or not term.isalpha() or self._count_documents(term):
            return None
        counts = self._searcher.terms_with_prefix("text", term[:2], limit=_MAX_SPELLING_CANDIDATES)
        return next(iter(get_close_matches(term, dict(counts), 1, _MIN_SPELLING_RATIO)), None)

    def sum_idf(self, terms: Phrase) -> float:
        """Return the total inverse document frequency of `terms`."""
        total = self._searcher.num_docs + 1
        return sum(math.log(total / (self._count_documents(term) + 0.5)) for term in terms)

    def _search(
        self, clauses: Sequence[Query], limit: int, field: str, values: Collection[int]
    ) -> dict[int, float]:
        query = _sum_queries(clauses)
        if values:
            matches = _sum_queries([Query.term_query(_SCHEMA, field, value) for value in values])
            query = query.and_must_match(Query.const_score_query(matches, 0))
        limit = max(1, min(limit, self._searcher.num_docs))
        hits = self._searcher.search(query, limit, count=False).hits
        rows = self._searcher.fast_field_values("row", [address for _, address in hits])
        return {int(row or 0): score for row, (score, _) in zip(rows, hits, strict=True)}

    def _build_clauses(self, query: KeywordQuery) -> list[Query]:
        clauses = []
        for terms, synonyms in query.groups:
            term_queries = [_match_phrase((term,)) for term in terms]
            # A rare synonym must not outweigh the words that it replaces.
            alternatives = [
                Query.boost_query(
                    _match_phrase(synonym),
                    _SYNONYM_WEIGHT * min(1, self.sum_idf(terms) / self.sum_idf(synonym)),
                )
                for synonym in synonyms
                if all(map(self._count_documents, synonym))
            ]
            if alternatives:
                clauses += [
                    Query.disjunction_max_query([_sum_queries(term_queries), *alternatives])
                ]
            else:
                clauses += term_queries
        return clauses

    def _count_documents(self, term: str) -> int:
        return self._searcher.doc_freq("text", term)


def _match_phrase(terms: Phrase) -> Query:
    if len(terms) == 1:
        return Query.term_query(_SCHEMA, "text", terms[0], "freq")
    return Query.phrase_query(_SCHEMA, "text", list(terms))


def _sum_queries(queries: Sequence[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])
