"""The options of a link model's reranker."""

from dataclasses import dataclass
from typing import Annotated

from encoders.options import Hyperparameter

RERANKED_SUFFIX = "_reranked"  # of a split's name among the recorded ranks


@dataclass(frozen=True)
class RerankerConfig:
    """Whether a reranker is fitted, and which features validation may select."""

    rerank: Annotated[
        bool, Hyperparameter("Fit a reranker and a calibration for kg predict on validation edges.")
    ] = True
    direct_edges: Annotated[
        bool, Hyperparameter("Let the reranker use whether an edge already joins two nodes.")
    ] = True
