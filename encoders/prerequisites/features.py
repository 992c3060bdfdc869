"""Label-free features of ordered concept pairs."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse

from encoders.engine.cpu.overlap import compute_row_dot_products, count_row_orderings
from encoders.ontology.features import OntologyFeatures
from encoders.ontology.links import ConceptLinks
from encoders.prerequisites.generality import (
    compute_generality,
    compute_level_features,
    score_introductory_names,
)
from kg.construction.mention_index import MentionIndex
from kg.construction.wiki_links import build_concept_link_matrix
from kg.graph import CONCEPT, Graph, Split
from kg.ontology.loading import load_ontology
from kg.ontology.matches import MeaningMatches
from kg.ontology.model import Ontology
from kg.table import EmbeddingTable
from kg.utils.arrays import Bools, Floats, Ints, normalize_rows
from kg.utils.knn import build_knn_graph, compute_pair_dot_products
from kg.utils.sparse import (
    binarize_matrix,
    build_sparse_matrix,
    gather_values,
    get_nonzero_entries,
    keep_top_k_per_row,
    normalize_rows_l1,
    normalize_rows_l2,
    remove_diagonal,
)

_NEIGHBOR_COUNT = 30
_PASSAGE_WEIGHT = 0.3  # a lecture passage is weaker evidence than a definition
_REACH_STEPS, _REACH_TOP_K = 4, 60
_CANDIDATES_PER_SOURCE = 15


class PairFeatureExtractor:
    """Computes pair features from text, links, lectures and the ontology.

    In each concepts x concepts matrix, the row depends on the column.
    """

    def __init__(
        self,
        graph: Graph,
        vectors: Floats,
        mention_index: MentionIndex | None = None,
        matches: MeaningMatches | None = None,
        ontology: Ontology | None = None,
    ) -> None:
        """`vectors` has a row for each concept. By default, only training tags are read.

        `matches` link the concepts to `ontology` by meaning; by default it is the graph's own.
        """
        self.graph, self.concept_count = graph, len(vectors)
        unit_vectors = normalize_rows(vectors)
        self.vectors = normalize_rows(unit_vectors - unit_vectors.mean(axis=0))
        self.mention_index = mention_index or MentionIndex(graph, Split.TRAIN)
        self.tags = self.mention_index.tags
        self.definition_mentions = self.mention_index.definitions
        has_description = np.array(
            [bool(text) for text in graph.texts[graph.get_node_slice(CONCEPT)]]
        )
        self._text_weights = sparse.diags_array(
            np.where(has_description, 1, _PASSAGE_WEIGHT), format="csr"
        )
        self.level_features = compute_level_features(graph, self.definition_mentions, self.tags)
        self.levels = compute_generality(self.level_features, self.vectors)
        self.described_fraction = float(has_description.mean())
        self.has_given_tags = bool((self.tags.data == 1).all())  # mentions are counted
        course_graph = self.mention_index.graph
        if ontology is None:
            ontology = load_ontology(course_graph.curriculum.ontology)
        self.ontology = OntologyFeatures(ConceptLinks(course_graph, self.tags, ontology, matches))

    @classmethod
    def from_table(
        cls, graph: Graph, table: EmbeddingTable, mention_index: MentionIndex | None = None
    ) -> PairFeatureExtractor:
        """Create an extractor from the table's semantic vectors and the tags of all splits."""
        vectors = table.get_type_vectors(CONCEPT)[:, : table.semantic_dim]
        return cls(graph, vectors, mention_index or MentionIndex(graph), table.ontology_matches)

    @cached_property
    def neighbors(self) -> sparse.csr_array:
        """The k-nearest-neighbor matrix; each row holds a softmax over the cosines."""
        neighbor_indices, cosines = build_knn_graph(self.vectors, _NEIGHBOR_COUNT)
        pairs = np.column_stack(
            [
                np.repeat(np.arange(self.concept_count), neighbor_indices.shape[1]),
                neighbor_indices.ravel(),
            ]
        )
        return normalize_rows_l1(
            build_sparse_matrix(
                pairs, self.concept_count, self.concept_count, np.exp(8 * cosines.ravel())
            )
        )

    @cached_property
    def links(self) -> sparse.csr_array:
        """The adjacency matrix of links between articles."""
        return build_concept_link_matrix(self.graph)

    @cached_property
    def dependency_matrices(self) -> dict[str, sparse.csr_array]:
        """Evidence, roughly in [0, 1], that the row's concept depends on the column's."""
        mentions = self.definition_mentions
        return {
            "in name": mentions.name,
            "first sentence": mentions.first_sentence,
            "opening": mentions.opening,
            "text": mentions.whole_text.log1p() / 3,
            "link": self.links,
            "sentence reach": self._text_weights @ _compute_reachability(mentions.first_sentence),
            "reach": self._text_weights @ _compute_reachability(mentions.opening),
            "link reach": _compute_reachability(self.links),
            "neighbours": (self.neighbors @ mentions.first_sentence).sqrt(),
            "neighbours' openings": (self.neighbors @ mentions.opening).sqrt(),
        }

    @cached_property
    def _profiles(self) -> dict[str, sparse.csr_array]:
        """L2-normalized co-occurrence profiles, a row for each concept."""
        identity = sparse.eye_array(self.concept_count, dtype=np.float32)
        mentioned = self._text_weights @ self.definition_mentions.whole_text.log1p()
        matrices = {"shared mentions": mentioned, "shared links": self.links}
        profiles = {
            name: (matrix + identity) / np.sqrt(matrix.sum(axis=0) + 1)
            for name, matrix in matrices.items()
        }
        profiles["shared lectures"] = self.tags.T.log1p()
        return {name: normalize_rows_l2(rows) for name, rows in profiles.items()}

    @cached_property
    def _lecture_incidence(self) -> sparse.csr_array:
        return binarize_matrix(self.tags.T)

    @cached_property
    def has_own_description(self) -> Bools:
        """Whether each concept has a description that is not the ontology's."""
        links = self.ontology.links
        definitions = [*links.ontology.definitions, ""]
        texts = zip(self.graph.texts, links.concepts.tolist(), strict=False)
        return np.array([text not in ("", definitions[sense]) for text, sense in texts], bool)

    @cached_property
    def _introductory_names(self) -> Floats:
        return score_introductory_names(self.graph.names[self.graph.get_node_slice(CONCEPT)])

    def compute_features(self, pairs: Ints, names: Iterable[str] = ()) -> dict[str, Floats]:
        """Compute the float32 features `names` (default: all) of (prerequisite, concept) rows.

        A name that ends in "back" is the feature of the reversed pair.
        """
        first, second = np.ascontiguousarray(pairs[:, :2].T)
        count_shared_lectures = cache(
            partial(
                compute_row_dot_products,
                self._lecture_incidence,
                self._lecture_incidence,
                first,
                second,
            )
        )
        course_counts, *earlier_counts = count_row_orderings(
            self.mention_index.first_taught, first, second
        )

        def compute_co_occurrence(concepts: Ints) -> Floats:
            return count_shared_lectures() / (np.diff(self._lecture_incidence.indptr)[concepts] + 1)

        def subtract_values(values: Floats) -> Floats:
            return values[first] - values[second]

        feature_functions: dict[str, Callable[[], Floats]] = {
            "level": lambda: subtract_values(self.levels),
            "cosine": partial(self.compute_cosines, pairs),
            "common words": lambda: subtract_values(self.level_features["common words"]),
            "introductory name": lambda: subtract_values(self._introductory_names),
            **self.ontology.get_feature_functions(first, second),
        }
        for name, matrix in self.dependency_matrices.items():
            feature_functions[name] = partial(gather_values, matrix, second, first)
            feature_functions[f"{name} back"] = partial(gather_values, matrix, first, second)
        for name, rows in self._profiles.items():
            feature_functions[name] = partial(compute_row_dot_products, rows, rows, first, second)
        for suffix, other, earlier in zip(
            ("", " back"), (second, first), earlier_counts, strict=True
        ):
            feature_functions["present" + suffix] = partial(compute_co_occurrence, other)
            feature_functions["earlier" + suffix] = partial(np.divide, earlier, course_counts + 1)
        feature_functions["courses"] = lambda: course_counts
        return {
            name: feature_functions[name]().astype(np.float32)
            for name in names or feature_functions
        }

    def generate_candidates(self) -> Ints:
        """Return the (prerequisite, concept) pairs to score: a bounded number for each concept."""
        return self._candidates

    @cached_property
    def _candidates(self) -> Ints:
        matrices = self.dependency_matrices
        sources = [
            self.neighbors,
            self.neighbors.T.tocsr(),
            *(matrices[name] for name in ("reach", "link reach", "neighbours")),
            matrices["text"] / np.sqrt(matrices["text"].sum(axis=0) + 1),
            self._compute_co_occurring_concepts(),
        ]
        candidates = self.definition_mentions.opening + self.definition_mentions.name
        candidates += remove_diagonal(self.ontology.generate_candidates(_CANDIDATES_PER_SOURCE))
        for source in sources:
            source = remove_diagonal(sparse.csr_array(source))
            candidates = candidates + binarize_matrix(
                keep_top_k_per_row(source, _CANDIDATES_PER_SOURCE)
            )
        return get_nonzero_entries(candidates)[0][:, ::-1].astype(np.int64)

    def _compute_co_occurring_concepts(self) -> sparse.csr_array:
        """Weight the main concepts of the two lectures that mention each concept most."""
        idf = np.log1p(self.tags.shape[0] / (np.diff(self._lecture_incidence.indptr) + 1))
        main_concepts = keep_top_k_per_row(
            sparse.csr_array(self.tags.log1p() * idf), _CANDIDATES_PER_SOURCE
        )
        return keep_top_k_per_row(self.tags.T.tocsr(), 2) @ main_concepts

    def compute_cosines(self, pairs: Ints) -> Floats:
        """Compute the cosine similarity of each pair's centered vectors."""
        return compute_pair_dot_products(self.vectors, pairs)


def _compute_reachability(dependencies: sparse.csr_array) -> sparse.csr_array:
    """Compute log-scaled, truncated random-walk weights from each row to each column."""
    transitions = keep_top_k_per_row(normalize_rows_l1(dependencies), 5 * _REACH_TOP_K)
    identity = reachability = sparse.eye_array(
        dependencies.shape[0], format="csr", dtype=np.float32
    )
    for _ in range(_REACH_STEPS):
        reachability = keep_top_k_per_row(
            identity + 0.7 * (transitions @ reachability), _REACH_TOP_K
        )
    return (100 * remove_diagonal(reachability)).log1p() / 3
