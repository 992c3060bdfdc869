"""The 14 manual features of AFs+MFs, for pairs of a prerequisite A and a concept B."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from kg.construction.edges import build_concept_matcher
from kg.construction.wiki_links import (
    build_concept_link_matrix,
    count_links,
    get_concept_lists,
    normalize_title,
)
from kg.graph import CONCEPT, Graph
from kg.utils.arrays import Floats, Ints
from kg.utils.text import extract_first_sentence

type Group = Literal["text", "category", "links"]
GROUPS: tuple[Group, ...] = ("text", "category", "links")


class ManualFeature(NamedTuple):
    """One column of the feature matrix."""

    name: str
    group: Group
    is_count: bool = False


FEATURES = (
    ManualFeature("mentions of A in B", "text", is_count=True),
    ManualFeature("mentions of B in A", "text", is_count=True),
    ManualFeature("A in B's first sentence", "text"),
    ManualFeature("B in A's first sentence", "text"),
    ManualFeature("Jaccard similarity", "text"),
    ManualFeature("topic entropy of A", "text"),
    ManualFeature("topic entropy of B", "text"),
    ManualFeature("shared category", "category"),
    ManualFeature("B links to A", "links"),
    ManualFeature("A links to B", "links"),
    ManualFeature("links into A", "links", is_count=True),
    ManualFeature("links out of A", "links", is_count=True),
    ManualFeature("links into B", "links", is_count=True),
    ManualFeature("links out of B", "links", is_count=True),
)

_WORD_PATTERN = r"\p{Han}|[\w--\p{Han}]+"
_PAIRS_PER_BLOCK = 2048


class ManualFeatures:
    """Computes label-free features of any pair of a graph's concepts.

    `absent` names the features of groups that are excluded or have no data; their columns are zero.
    """

    def __init__(
        self, graph: Graph, groups: Collection[Group] = GROUPS, topic_count: int = 20
    ) -> None:
        self._graph, self._topic_count = graph, topic_count
        self._articles = graph.texts[graph.get_node_slice(CONCEPT)]
        sources: dict[Group, Sequence[object]] = {
            "text": self._articles,
            "category": get_concept_lists(graph, "categories"),
            "links": get_concept_lists(graph, "links") + get_concept_lists(graph, "backlinks"),
        }
        self._present_groups = [group for group in groups if any(sources[group])]
        self.absent_features = [
            feature.name for feature in FEATURES if feature.group not in self._present_groups
        ]

    def __call__(self, pairs: Ints) -> Floats:
        """Return float32 features, shape (len(pairs), 14), of (prerequisite, concept) rows."""
        group_functions = {
            "text": self._compute_text_features,
            "category": self._compute_category_features,
            "links": self._compute_link_features,
        }
        values = np.zeros((len(pairs), len(FEATURES)), np.float32)
        for start in range(0, len(pairs), _PAIRS_PER_BLOCK):
            block = slice(start, start + _PAIRS_PER_BLOCK)
            for group in self._present_groups:
                column_mask = [feature.group == group for feature in FEATURES]
                values[block, column_mask] = np.column_stack(
                    group_functions[group](*pairs[block, :2].T)
                )
        return values

    def compute_scaled_features(self, train: Ints, test: Ints) -> tuple[Floats, Floats]:
        """Return the features of `train` and `test`, with log counts, standardized on `train`."""
        from sklearn.preprocessing import StandardScaler

        is_count = [feature.is_count for feature in FEATURES]
        train_features, test_features = (
            np.where(is_count, np.log1p(raw), raw) for raw in (self(train), self(test))
        )
        scaler = StandardScaler().fit(train_features)
        return scaler.transform(train_features), scaler.transform(test_features)

    def _compute_text_features(self, a: Ints, b: Ints) -> list[Floats]:
        article_mentions, sentence_mentions = self._mentions
        vocabulary = self._word_counts.sign()
        sizes, shared = vocabulary.sum(axis=1), _count_shared_items(vocabulary, a, b)
        jaccard = shared / np.maximum(sizes[a] + sizes[b] - shared, 1)
        mentions = [
            article_mentions[b, a],
            article_mentions[a, b],
            sentence_mentions[b, a],
            sentence_mentions[a, b],
        ]
        return [*mentions, jaccard, self._entropy[a], self._entropy[b]]

    def _compute_category_features(self, a: Ints, b: Ints) -> list[Floats]:
        return [np.sign(_count_shared_items(self._categories, a, b))]

    def _compute_link_features(self, a: Ints, b: Ints) -> list[Floats]:
        links, degrees = self._links_and_degrees
        return [links[b, a], links[a, b], degrees[a], degrees[b]]

    @cached_property
    def _mentions(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        matcher = build_concept_matcher(self._graph)
        first_sentences = [extract_first_sentence(article) for article in self._articles]
        return matcher.count_mentions(self._articles), matcher.count_mentions(
            first_sentences
        ).sign()

    @cached_property
    def _word_counts(self) -> sparse.csr_array:
        articles = pl.Series(self._articles, dtype=pl.String).str.to_lowercase()
        return _build_count_matrix(articles.str.extract_all(_WORD_PATTERN).to_list())

    @cached_property
    def _entropy(self) -> Floats:
        from scipy.stats import entropy
        from sklearn.decomposition import LatentDirichletAllocation

        # A word in more than half of the articles is a stop word, in any language.
        content_counts = self._word_counts[
            :, self._word_counts.count_nonzero(axis=0) <= len(self._articles) / 2
        ]
        if not content_counts.nnz:
            return np.zeros(len(self._articles))
        topic_mixtures = LatentDirichletAllocation(self._topic_count, random_state=0).fit_transform(
            content_counts
        )
        return np.asarray(entropy(topic_mixtures, axis=1))

    @cached_property
    def _categories(self) -> sparse.csr_array:
        categories = get_concept_lists(self._graph, "categories")
        return _build_count_matrix(
            [[normalize_title(name) for name in names] for names in categories]
        )

    @cached_property
    def _links_and_degrees(self) -> tuple[sparse.csr_array, Floats]:
        degrees = np.column_stack(count_links(self._graph)).astype(np.float32)
        return build_concept_link_matrix(self._graph), degrees


def _build_count_matrix(rows: Sequence[Sequence[str]]) -> sparse.csr_array:
    """Build a rows x distinct items matrix of occurrence counts."""
    from sklearn.feature_extraction.text import CountVectorizer

    if not any(rows):
        return sparse.csr_array((len(rows), 0))
    return sparse.csr_array(CountVectorizer(analyzer=list).fit_transform(rows))


def _count_shared_items(matrix: sparse.csr_array, a: Ints, b: Ints) -> Floats:
    return np.asarray(matrix[a].multiply(matrix[b]).sum(axis=1))
