"""Label-free estimates of how general (basic) each concept is."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.linalg import cg

from kg.construction.definitions import DefinitionMentions
from kg.construction.tagging import WORD_PATTERN
from kg.construction.wiki_links import count_links
from kg.graph import CONCEPT, Graph, require_course_graph
from kg.ontology.spellings import UNKNOWN_FREQUENCY
from kg.utils.arrays import Floats, standardize_values
from kg.utils.language import classify_language
from kg.utils.linalg import solve_ridge
from kg.utils.sparse import binarize_matrix, normalize_rows_l1

_WEIGHTS = {
    "rank": 1.0,
    "rank of its terms": 0.5,
    "height": 0.5,
    "sentence height": 0.4,
    "uses": 0.4,
    "complexity": 0.1,
    "in names": 0.5,
    "common words": 0.5,
    "everyday words": 1.5,
    "backlinks": 0.4,
}
_SEQUENCE_PATTERNS = (
    r"(?i)\b(intro\w*|basics?|elementary|fundamentals?|foundations?|principles|beginn\w+|survey|i|1)\b",
    r"(?i)\b(adv|advanced|intermediate|ii|iii|iv|[2-9]$|seminar|topics|applied|applications?|research)\b",
)
_MIN_UNDEFINED_FRACTION = 0.05
_MAX_SAMPLE_TEXTS, _MAX_SAMPLE_CHARACTERS = 5000, 20_000


def compute_level_features(
    graph: Graph, mentions: DefinitionMentions, tags: sparse.csr_array
) -> dict[str, Floats]:
    """Compute per-concept generality features, each standardized."""
    use_counts = sum(binarize_matrix(matrix).sum(axis=0) for matrix in (tags, mentions.whole_text))
    rank = standardize_values(np.log(_compute_page_rank(mentions.opening)))
    features = {
        "rank": rank,
        "rank of its terms": mentions.opening @ rank / (mentions.opening.sum(axis=1) + 1),
        "height": _compute_spring_rank(mentions.opening),
        "sentence height": _compute_spring_rank(mentions.first_sentence),
        "uses": np.log1p(use_counts),
        "complexity": np.nan_to_num(require_course_graph(graph).complexity),
        "in names": np.log1p(mentions.name.sum(axis=0)),
        "common words": _compute_catalogue_frequencies(graph),
        "backlinks": np.log1p(count_links(graph)[0]),
    }
    features = {name: standardize_values(values) for name, values in features.items()}
    # Word frequency is a fallback for missing definitions; alongside them it lowers accuracy.
    undefined_fraction = graph.texts[graph.get_node_slice(CONCEPT)].count("") / len(rank)
    if undefined_fraction > _MIN_UNDEFINED_FRACTION:
        features["everyday words"] = undefined_fraction * standardize_values(
            _compute_language_frequencies(graph)
        )
    return features


def compute_generality(features: Mapping[str, Floats], vectors: Floats) -> Floats:
    """Compute a standardized weighted sum of `features`, shape (concept count,).

    Counts are noisy for rare names, so the sum is smoothed by a ridge regression on `vectors`.
    """
    weighted_sum = standardize_values(
        np.sum([_WEIGHTS[name] * values for name, values in features.items()], axis=0)
    )
    predicted = vectors @ solve_ridge(vectors, weighted_sum, 2).astype(np.float32)
    return np.clip(standardize_values(weighted_sum + 2 * standardize_values(predicted)), -4, 4)


def score_introductory_names(names: list[str]) -> Floats:
    """Return 1 for a name such as "Intro to logic", -1 for one such as "Logic II", else 0."""
    series = pl.Series(names, dtype=pl.String)
    is_first, is_later = (series.str.contains(pattern).to_numpy() for pattern in _SEQUENCE_PATTERNS)
    return is_first.astype(np.float32) - is_later


def _compute_page_rank(dependencies: sparse.csr_array) -> Floats:
    """Compute the PageRank of the definition graph."""
    transitions, ranks = normalize_rows_l1(dependencies).T, np.ones(dependencies.shape[0])
    for _ in range(20):
        ranks = 0.2 + 0.8 * (transitions @ ranks)
    return ranks


def _compute_spring_rank(dependencies: sparse.csr_array) -> Floats:
    """Compute SpringRank: a concept ranks about 1 above those whose definitions mention it."""
    adjacency = (dependencies + dependencies.T).astype(float)
    laplacian = sparse.diags_array(adjacency.sum(axis=1) + 1) - adjacency
    return cg(laplacian, dependencies.sum(axis=0) - dependencies.sum(axis=1))[0]


def _compute_catalogue_frequencies(graph: Graph) -> Floats:
    """Compute the log document frequency of each name's rarest word, in a sample of the texts."""
    sample = graph.texts[:: 1 + len(graph.texts) // _MAX_SAMPLE_TEXTS]
    words = (
        _tokenize_words([text[:_MAX_SAMPLE_CHARACTERS] for text in sample]).list.unique().explode()
    )
    counts = words.drop_nulls().value_counts()
    count = pl.element().replace_strict(counts["word"], counts["count"], default=0)
    min_counts = (
        _tokenize_words(graph.names[graph.get_node_slice(CONCEPT)]).list.eval(count).list.min()
    )
    return np.log1p(min_counts.fill_null(0).to_numpy().astype(float))


def _compute_language_frequencies(graph: Graph) -> Floats:
    """Compute each name's log frequency in its language; 0 if wordfreq has no list for it."""
    from wordfreq import available_languages, get_frequency_dict

    stride = 1 + len(graph.ids) // 200
    sample = zip(graph.names[::stride], graph.texts[::stride], strict=True)
    language = classify_language(" ".join(f"{name}. {text[:200]}" for name, text in sample))[0]
    is_supported = language in available_languages("small")
    frequencies = get_frequency_dict(language, "small") if is_supported else {}
    inverse_frequencies = [
        sum(1 / frequencies.get(word, UNKNOWN_FREQUENCY) for word in words) or 1 / UNKNOWN_FREQUENCY
        for words in _tokenize_words(graph.names[graph.get_node_slice(CONCEPT)]).to_list()
    ]
    return -np.log(inverse_frequencies) * is_supported


def _tokenize_words(texts: list[str]) -> pl.Series:
    return pl.Series("word", texts, pl.String).str.to_lowercase().str.extract_all(WORD_PATTERN)
