"""The label-free prerequisite model: P(the two are related) times P(the first is the more basic).

Both factors are logistic. `benchmarks.quality.label_free` fits their coefficients.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from encoders.prerequisites.features import PairFeatureExtractor
from kg.utils.arrays import Floats, Ints, map_in_blocks, standardize_values

type Terms = dict[str, Floats]

COEFFICIENTS = {
    "ontology chain": 0.99,
    "ontology parents": 0.97,
    "ontology order": 0.65,
    "ontology rank": 1.2,
    "predicted generality": 0.51,
    "introductory text": 0.68,
    "introductory name": 0.67,
    "generality, described": 0.89,
    "generality, unlinked": 0.82,
    "common words": 0.7,
    "tagged earlier": 3.97,
    "mentioned earlier": 0.53,
    "definition chain": 0.65,
    "first sentence chain": 0.71,
    "in name": 1.37,
    "defines similar concepts": 1.53,
    "cosine": 4.69,
    "squared cosine": 2.81,
    "any ontology chain": 1.19,
    "shared ancestors": 1.41,
    "shared section": 0.72,
    "ontology rank gap": 0.54,
    "generality gap": 1.35,
    "any definition chain": 1.34,
    "any similar definitions": 2.38,
    "unlinked": 1.11,
    "constant": -0.92,
}
_DIRECTED_FEATURES = (
    *("ontology", "ontology parents", "earlier", "reach", "sentence reach", "in name"),
    "neighbours",
)
FEATURE_NAMES = (
    *_DIRECTED_FEATURES,
    *(f"{name} back" for name in _DIRECTED_FEATURES),
    *("ontology rank", "ontology order", "predicted generality", "introductory text"),
    *("introductory name", "level", "common words", "cosine", "shared ancestors", "shared section"),
)
_FULL_CONFIDENCE_CONCEPTS, _SMALL_GRAPH_COSINE = 40, 0.4
_MAX_PROBABILITY = 0.99999  # 1 is reserved for labels
_PAIRS_PER_BLOCK = 2**17
_SAMPLED_PARTNERS, _MAX_SAMPLED_PAIRS = 200, 1_000_000


@dataclass(frozen=True)
class LabelFreeModel:
    """Maps (prerequisite, concept) rows to probabilities."""

    features: PairFeatureExtractor

    def __call__(self, pairs: Ints) -> Floats:
        def score_block(block: Ints) -> Floats:
            values = self.features.compute_features(block, FEATURE_NAMES)
            return combine_terms(*compute_terms(self.features, values), COEFFICIENTS)

        return map_in_blocks(score_block, pairs, _PAIRS_PER_BLOCK)

    def compute_generalities(self, rng: np.random.Generator) -> Floats:
        """Return each concept's standardized mean direction logit against sampled concepts."""

        def compute_directions(block: Ints) -> Floats:
            values = self.features.compute_features(block, FEATURE_NAMES)
            return _sum_terms(compute_terms(self.features, values)[0], COEFFICIENTS)

        count = self.features.concept_count
        partners = rng.permutation(count)[: min(_SAMPLED_PARTNERS, 1 + _MAX_SAMPLED_PAIRS // count)]
        pairs = np.column_stack(
            [np.repeat(np.arange(count), len(partners)), np.tile(partners, count)]
        )
        directions = map_in_blocks(compute_directions, pairs, _PAIRS_PER_BLOCK)
        return standardize_values(directions.reshape(count, -1).mean(axis=1)).clip(-4, 4)


def compute_terms(
    extractor: PairFeatureExtractor, values: Mapping[str, Floats]
) -> tuple[Terms, Terms]:
    """Compute the direction terms, which change sign with the pair, and the relatedness terms.

    `values` holds the features `FEATURE_NAMES`. Each source of evidence is scaled by how much of
    it the catalogue has: links to the ontology, descriptions, and tags that an author chose.
    """
    linked, described = extractor.ontology.coverage, extractor.described_fraction
    is_tagged = extractor.has_given_tags
    # Among a few concepts, generality is mostly noise, and any two are likelier to be related.
    confidence = min(1, extractor.concept_count / _FULL_CONFIDENCE_CONCEPTS)
    level = confidence * np.tanh(values["level"] / 2)
    # Centring a few vectors makes their cosines negative, which is no evidence against a pair.
    cosine = values["cosine"] + (1 - confidence) * (_SMALL_GRAPH_COSINE - values["cosine"]).clip(0)

    def subtract_reverse(name: str) -> Floats:
        return values[name] - values[f"{name} back"]

    def add_reverse(name: str) -> Floats:
        return values[name] + values[f"{name} back"]

    direction = {
        "ontology chain": linked * subtract_reverse("ontology"),
        "ontology parents": linked * subtract_reverse("ontology parents"),
        "ontology order": linked * values["ontology order"],
        "ontology rank": linked * (1 - described) * values["ontology rank"],
        "predicted generality": linked * values["predicted generality"],
        "introductory text": values["introductory text"],
        "introductory name": values["introductory name"],
        "generality, described": described * level,
        "generality, unlinked": (1 - described) * (1 - linked) * level,
        "common words": (1 - described) * confidence * np.tanh(values["common words"] / 2),
        "tagged earlier": is_tagged * subtract_reverse("earlier"),
        "mentioned earlier": (1 - is_tagged) * subtract_reverse("earlier"),
        "definition chain": described * subtract_reverse("reach"),
        "first sentence chain": subtract_reverse("sentence reach"),
        "in name": subtract_reverse("in name"),
        "defines similar concepts": described * subtract_reverse("neighbours"),
    }
    relatedness = {
        "cosine": cosine,
        "squared cosine": cosine * np.maximum(cosine, 0),
        "any ontology chain": add_reverse("ontology"),
        "shared ancestors": values["shared ancestors"],
        "shared section": values["shared section"],
        "ontology rank gap": np.abs(values["ontology rank"]),
        "generality gap": described * np.abs(level),
        "any definition chain": described * add_reverse("reach"),
        "any similar definitions": described * add_reverse("neighbours"),
        "unlinked": np.full_like(cosine, 1 - linked),
        "constant": np.ones_like(cosine),
    }
    return direction, relatedness


def combine_terms(
    direction: Terms, relatedness: Terms, coefficients: Mapping[str, float]
) -> Floats:
    """Return the probability of each pair."""
    first, second = (expit(_sum_terms(terms, coefficients)) for terms in (direction, relatedness))
    return np.minimum(first * second, _MAX_PROBABILITY)


def compute_label_free_logits(
    extractor: PairFeatureExtractor, values: Mapping[str, Floats]
) -> Floats:
    """Compute the score's logits from the result of `PairFeatureExtractor.compute_features`."""
    probabilities = combine_terms(*compute_terms(extractor, values), COEFFICIENTS)
    return logit(probabilities.clip(1e-6, 1 - 1e-6))


def _sum_terms(terms: Terms, coefficients: Mapping[str, float]) -> Floats:
    total: Floats = np.sum([coefficients[name] * terms[name] for name in terms], axis=0)
    return total
