"""Mentions of concepts in the definitions of other concepts."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from kg.construction.tagging import WORD_PATTERN, ConceptMatcher
from kg.graph import CONCEPT, LECTURE, Graph
from kg.utils.sparse import binarize_matrix, remove_diagonal
from kg.utils.text import extract_first_sentence

_OPENING_LENGTH = 400  # characters: the defining sentence and the next one or two
_MAX_SENTENCE_LENGTH = 250


@dataclass(frozen=True)
class DefinitionMentions:
    """Concepts x concepts matrices, by the part of the row's text that mentions the column."""

    name: sparse.csr_array
    first_sentence: sparse.csr_array
    opening: sparse.csr_array
    whole_text: sparse.csr_array  # counts
    texts: list[str]  # each concept's name, then its description or the passage that replaces it


def find_definition_mentions(
    graph: Graph, tags: sparse.csr_array, matcher: ConceptMatcher
) -> DefinitionMentions:
    """Match concepts in each concept's description, or else in a passage that introduces it."""
    names, texts = (
        graph.names[graph.get_node_slice(CONCEPT)],
        _collect_definition_texts(graph, tags),
    )
    sentences = [
        extract_first_sentence(text[: len(name) + _MAX_SENTENCE_LENGTH], len(name) + 1)
        for name, text in zip(names, texts, strict=True)
    ]
    # The longest match wins, so a name must lose a word before it shows the names within it.
    name_series = pl.Series(names, dtype=pl.String)
    partial_names = (
        name_series.str.replace(WORD_PATTERN, "")
        + " . "
        + name_series.str.replace(rf"{WORD_PATTERN}\W*$", "")
    )
    passages = [*partial_names, *sentences, *(text[:_OPENING_LENGTH] for text in texts), *texts]
    # A short text is its own opening, and often its own first sentence: each is read once.
    rows = {passage: row for row, passage in enumerate(dict.fromkeys(passages))}
    counts, rows_by_depth = (
        matcher.count_mentions(list(rows)),
        np.reshape([rows[p] for p in passages], (4, -1)),
    )
    in_name, in_sentence, in_opening, in_text = (
        remove_diagonal(counts[depth_rows]) for depth_rows in rows_by_depth
    )
    return DefinitionMentions(
        binarize_matrix(in_name),
        binarize_matrix(in_sentence),
        binarize_matrix(in_opening),
        in_text,
        texts,
    )


def _collect_definition_texts(graph: Graph, tags: sparse.csr_array) -> list[str]:
    """Return each concept's name and description.

    A missing description is replaced with the passage around the first mention in the lecture that
    mentions the concept most often.
    """
    concepts = graph.get_node_slice(CONCEPT)
    documents, lectures = graph.get_documents(CONCEPT), graph.texts[graph.get_node_slice(LECTURE)]
    by_concept = tags.tocsc().sorted_indices()
    for concept, (name, text) in enumerate(
        zip(graph.names[concepts], graph.texts[concepts], strict=True)
    ):
        entries = slice(by_concept.indptr[concept], by_concept.indptr[concept + 1])
        if not text and entries.stop > entries.start:
            lecture = lectures[by_concept.indices[entries][by_concept.data[entries].argmax()]]
            start = max(0, lecture.lower().find(name.lower()) - _OPENING_LENGTH // 4)
            documents[concept] = f"{name}. {lecture[start : start + _OPENING_LENGTH]}"
    return documents
