"""The link graph of the concepts' Wikipedia articles, from their links and backlinks."""

import unicodedata
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from kg.graph import CONCEPT, Graph
from kg.utils.arrays import Ints, compute_offsets

_LINK_KINDS = ("links", "backlinks")


def build_concept_link_matrix(graph: Graph) -> sparse.csr_array:
    """Return a concepts x concepts matrix: 1 where the row's article links to the column's."""
    concept_count = graph.count_nodes(CONCEPT)
    return build_article_link_matrix(graph)[0][:concept_count, :concept_count]


def count_links(graph: Graph) -> tuple[Ints, Ints]:
    """Return the in-degree and the out-degree of each concept's article."""
    links, concept_count = build_article_link_matrix(graph)[0], graph.count_nodes(CONCEPT)
    return links.count_nonzero(axis=0)[:concept_count], links.count_nonzero(axis=1)[:concept_count]


def build_article_link_matrix(graph: Graph) -> tuple[sparse.csr_array, list[str]]:
    """Return the adjacency matrix and titles of all articles, with the concepts first.

    A link counts once, whichever end lists it. An article's links to itself are left out.
    """
    lists, concept_count = (
        [get_concept_lists(graph, kind) for kind in _LINK_KINDS],
        graph.count_nodes(CONCEPT),
    )
    if not any(map(any, lists)):
        return sparse.csr_array((concept_count, concept_count), dtype=np.float32), graph.names[
            graph.get_node_slice(CONCEPT)
        ]
    articles = _ArticleIndex(graph)
    index_sets = [list(map(articles.resolve_titles, titles)) for titles in lists]
    outward, inward = (_build_adjacency_matrix(rows, len(articles.titles)) for rows in index_sets)
    return sparse.csr_array(outward.maximum(inward.T)), articles.titles


def get_concept_lists(graph: Graph, kind: str) -> list[list[str]]:
    """Return each concept's list of `kind`: aliases, links, backlinks or categories."""
    lists = graph.curriculum.concept_lists if graph.curriculum else {}
    return lists.get(kind) or [[] for _ in range(graph.count_nodes(CONCEPT))]


def normalize_title(title: str) -> str:
    """Normalize `title` as MediaWiki does: single spaces, no underscores, an initial capital."""
    words = " ".join(unicodedata.normalize("NFC", title).replace("_", " ").split())
    return words[:1].upper() + words[1:]


class _ArticleIndex:
    """Indices of titles: a concept's index for its titles, and the next free one for others."""

    def __init__(self, graph: Graph) -> None:
        concepts = graph.get_node_slice(CONCEPT)
        self.titles = graph.names[concepts]
        spellings = [
            list(enumerate(graph.ids[concepts])),
            list(enumerate(graph.names[concepts])),
            [
                (i, name)
                for i, names in enumerate(get_concept_lists(graph, "aliases"))
                for name in names
            ],
        ]
        self._indices: dict[str, int] = {}
        self._casefolded_indices: dict[str, int] = {}
        for concept_names in reversed(
            spellings
        ):  # so an id wins over a name, and a name over an alias
            titles = [(concept, normalize_title(name)) for concept, name in concept_names]
            self._indices |= _map_unambiguous_titles(titles)
            # "Linear Algebra" is "Linear algebra", but "SET" is not "Set".
            self._casefolded_indices |= _map_unambiguous_titles(
                (i, t.casefold()) for i, t in titles if " " in t
            )

    def resolve_titles(self, titles: Iterable[str]) -> set[int]:
        """Return the article indices of `titles`. A link to a section counts for its article."""
        indices = set()
        for title in map(normalize_title, titles):
            article = title if title in self._indices else title.partition("#")[0].rstrip()
            if article:
                indices.add(self._resolve_title(article))
        return indices

    def _resolve_title(self, title: str) -> int:
        if title not in self._indices:
            self._indices[title] = self._casefolded_indices.get(title.casefold(), len(self.titles))
            if self._indices[title] == len(self.titles):
                self.titles.append(title)
        return self._indices[title]


def _map_unambiguous_titles(titles: Iterable[tuple[int, str]]) -> dict[str, int]:
    concepts_by_title: dict[str, set[int]] = {}
    for concept, title in titles:
        concepts_by_title.setdefault(title, set()).add(concept)
    return {
        title: concepts.pop() for title, concepts in concepts_by_title.items() if len(concepts) == 1
    }


def _build_adjacency_matrix(rows: list[set[int]], size: int) -> sparse.csr_array:
    targets = [sorted(row - {index}) for index, row in enumerate(rows)]
    columns = np.array([column for row in targets for column in row], np.int32)
    offsets = compute_offsets([*map(len, targets), *[0] * (size - len(rows))])
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, offsets), (size, size))
