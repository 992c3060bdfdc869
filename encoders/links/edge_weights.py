"""The conversion of a graph's edge weights to the rates at which training samples its edges."""

import warnings

import numpy as np

from kg.graph import Graph, Split
from kg.utils.arrays import Floats, Ints

_MAX_RATIO_TO_MEDIAN = 100  # keeps a few outliers from taking all samples of an epoch


def has_usable_weights(graph: Graph) -> bool:
    """Return whether the weights of the training edges can be sampling rates, and differ.

    A catalogue's weights are derived, on a different scale for each relation, so they are not used.
    """
    if graph.curriculum or not len(graph.weights):
        return False
    weights = graph.weights[graph.splits == Split.TRAIN]
    if invalid_count := np.count_nonzero(~np.isfinite(weights) | (weights < 0)):
        warnings.warn(
            f"training ignores all edge weights, because {invalid_count:,} of them are negative or "
            "not finite. To use weights, rescale them to numbers of at least 0.",
            stacklevel=2,
        )
        return False
    return bool((weights != weights[:1]).any())


def compute_sampling_weights(graph: Graph, edges: Ints, exponent: float) -> Floats | None:
    """Return the relative sampling rate of each of `edges`, which are rows of `graph.edges`.

    None stands for equal rates.
    """
    if not exponent or not len(graph.weights):
        return None
    keys, queries = (
        np.ascontiguousarray(rows, np.int32).view("V12").ravel() for rows in (graph.edges, edges)
    )
    order = np.argsort(keys)
    weights = graph.weights[order[keys.searchsorted(queries, sorter=order)]].astype(np.float64)
    if not (is_positive := weights > 0).any():
        return None
    ratios = np.where(is_positive, weights, 0) / np.median(weights[is_positive])
    return np.minimum(ratios**exponent, _MAX_RATIO_TO_MEDIAN)
