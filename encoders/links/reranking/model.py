"""The fitted parameters that turn candidates into logits and calibrated probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encoders.links.reranking.features import CANDIDATE_COUNT, FEATURE_COUNT, CandidateBlock
from encoders.links.reranking.rules import Rules
from encoders.recommendation.reranker import compute_logit_residuals
from kg.errors import InputError
from kg.utils.arrays import Floats, Ints

# The inputs of each calibration are listed where they are built; the identity reads the first.
QUERY_INPUT_COUNT, TRIPLE_INPUT_COUNT = 7, 3
_MIN_LOG_PROBABILITY, _MAX_LOG_PROBABILITY = -60.0, -1e-4
_QUERIES_PER_PASS = 16  # the activations fit the L2 cache


@dataclass(frozen=True)
class Reranker:
    """Rules, an ensemble of MLPs and two calibrations. The defaults give the table's softmax."""

    rule_keys: Ints = field(default_factory=lambda: np.zeros(0, np.uint64))
    rule_confidences: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    score_scale: Floats = field(default_factory=lambda: np.ones(1, np.float32))
    # For each feature: its minimum, maximum, mean, and 1 / standard deviation or 0 if unused.
    feature_statistics: Floats = field(default_factory=lambda: np.zeros((4, FEATURE_COUNT), "f4"))
    networks: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # a row each
    query_calibration: Floats = field(default_factory=lambda: np.eye(QUERY_INPUT_COUNT)[0])
    triple_calibration: Floats = field(default_factory=lambda: np.array([0.5, 0.5, 0.0]))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Reranker:
        """Restore a reranker from the arrays that a table stores."""
        defaults = vars(cls())
        if arrays.keys() != defaults.keys() or any(
            arrays[name].shape != default.shape
            for name, default in defaults.items()
            if default.size
        ):
            raise InputError(
                "The table's reranker has the features of another release. Run kg pretrain again."
            )
        return cls(**arrays)

    @property
    def rules(self) -> Rules:
        """The mined rules."""
        return Rules(self.rule_keys, self.rule_confidences)

    @property
    def is_enabled(self) -> bool:
        """Whether the networks change the table's order."""
        return len(self.networks) > 0

    def standardize_features(self, features: Floats) -> Floats:
        """Clip `features` to the range of the training data, and convert them to z-scores."""
        minimum, maximum, mean, scale = self.feature_statistics
        standardized = np.maximum(features, minimum)
        np.minimum(standardized, maximum, out=standardized)
        standardized -= mean
        standardized *= scale
        return standardized

    def compute_logits(self, block: CandidateBlock) -> Floats:
        """Return the logit of each candidate: the table's scaled score plus the mean residual."""
        logits = block.scores * self.score_scale
        for start in range(0, len(logits) if self.is_enabled else 0, _QUERIES_PER_PASS):
            rows = slice(start, start + _QUERIES_PER_PASS)
            features = self.standardize_features(block.features[rows])
            for weights in self.networks:
                logits[rows] += compute_logit_residuals(features, weights) / len(self.networks)
        return logits

    def compute_query_log_odds(self, block: CandidateBlock) -> Floats:
        """Return the log-odds that each candidate is a missing answer of a query that has one."""
        inputs = build_query_inputs(self.compute_logits(block), block.query_features)
        log_odds = sum(map(np.multiply, inputs, self.query_calibration.tolist()))
        return np.where(block.nodes < 0, -np.inf, log_odds)


def build_query_inputs(logits: Floats, query_features: Floats) -> list[Floats]:
    """Return the inputs of the query calibration, which broadcast to the shape of `logits`.

    Only the first two differ between a query's candidates, and both increase with the logit.
    """
    logits = np.maximum(logits.astype(np.float64), -1e30)
    logits -= logits[:, :CANDIDATE_COUNT].max(axis=1, keepdims=True)
    log_totals = np.log(np.exp(logits[:, :CANDIDATE_COUNT]).sum(axis=1, keepdims=True))
    log_probabilities = np.clip(logits - log_totals, _MIN_LOG_PROBABILITY, None)
    log_complements = np.log(-np.expm1(np.minimum(log_probabilities, _MAX_LOG_PROBABILITY)))
    return [
        log_probabilities - log_complements,
        log_probabilities,
        log_totals,
        *query_features.T[:, :, None],
        np.ones((1, 1)),
    ]


def build_triple_inputs(log_odds: Floats) -> Floats:
    """Return the inputs of the triple calibration from the (head, tail) query's log-odds."""
    return np.column_stack([log_odds.min(axis=1), log_odds.max(axis=1), np.ones(len(log_odds))])


def compute_sigmoid(log_odds: Floats) -> Floats:
    """Convert log-odds to probabilities, without overflow."""
    return np.exp(-np.logaddexp(0, -log_odds))
