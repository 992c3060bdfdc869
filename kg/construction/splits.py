"""Sampling of held-out edges for link prediction."""

import numpy as np

from kg.graph import Split
from kg.utils.arrays import Ints

HELD_OUT_FRACTION = 0.05
MAX_HELD_OUT = 10_000


def split_edges(
    edges: Ints, seed: int, held_out_splits: tuple[Split, ...] = (Split.VALID, Split.TEST)
) -> Ints:
    """Return a uint8 `Split` for each edge, keeping every node and relation in training.

    Each of `held_out_splits` gets `HELD_OUT_FRACTION` of the edges, up to `MAX_HELD_OUT`. If a
    sparse graph has fewer removable edges, they are divided evenly.
    """
    splits = np.zeros(len(edges), np.uint8)
    target_count = min(int(np.ceil(len(edges) * HELD_OUT_FRACTION)), MAX_HELD_OUT) * len(
        held_out_splits
    )
    degrees = np.bincount(edges[:, 0], minlength=edges.max(initial=0) + 1)
    degrees += np.bincount(edges[edges[:, 0] != edges[:, 2], 2], minlength=len(degrees))
    relation_counts = np.bincount(edges[:, 1])

    order = np.random.default_rng(seed).permutation(len(edges))
    is_removable = (degrees > 1)[edges[:, 0]] & (degrees > 1)[edges[:, 2]]
    held_out_count = 0
    for index in order[is_removable[order]]:
        if held_out_count == target_count:
            break
        head, relation, tail = edges[index]
        if min(degrees[head], degrees[tail], relation_counts[relation]) > 1:
            degrees[[head, tail]] -= 1
            relation_counts[relation] -= 1
            splits[index] = held_out_splits[-1 - held_out_count % len(held_out_splits)]
            held_out_count += 1
    return splits
