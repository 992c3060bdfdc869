"""Cross-validation folds of labelled concept pairs: rows of (prerequisite, concept, label)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kg.utils.arrays import Bools, Ints

type PairSplit = Literal["pairs", "concepts", "disjoint"]
type _SplitPairs = list[tuple[Ints, Ints]]
_FOLD_COUNT = 5


@dataclass(frozen=True)
class Fold:
    """Training and test pairs. `inner` splits the training pairs by the same rule, for tuning."""

    train: Ints
    inner: _SplitPairs
    test: Ints

    def get_validation_labels(self) -> Ints:
        """Return the concatenated labels of the inner splits' validation pairs."""
        return np.concatenate([held_out[:, 2] for _, held_out in self.inner])


def cross_validation(
    labels: Ints, split: PairSplit, seed: int, repeats: int = 1, train_share: float = 1.0
) -> list[Fold]:
    """Split `labels` into folds, and omit those in which either side lacks a class.

    `train_share` is the fraction of each fold's training pairs to use.
    """
    rng = np.random.default_rng(seed)
    splitter = _SPLITTERS[split]
    round_count = repeats * (3 if split == "disjoint" else 1)  # halves give only two folds
    splits = [part for _ in range(round_count) for part in splitter(labels, rng)]
    splits = [
        (rng.permutation(train)[: round(len(train) * train_share)], test) for train, test in splits
    ]
    return [
        Fold(train, _filter_two_class_splits(splitter(train, rng))[:2], test)
        for train, test in _filter_two_class_splits(splits)
    ]


def build_transfer_fold(domains: Sequence[Ints], test: Ints, seed: int) -> list[Fold]:
    """Build a fold that trains on `domains`, without the pairs of `test` in either direction."""
    domains = [_exclude_pairs(labels, test) for labels in domains]
    train = np.unique(np.concatenate(domains), axis=0)
    if len(domains) > 1:
        inner = _filter_two_class_splits(
            [(_exclude_pairs(train, held_out), held_out) for held_out in domains]
        )
    else:
        inner = _filter_two_class_splits(_split_by_concepts(train, np.random.default_rng(seed)))[:2]
    return [Fold(train, inner, test)] if _filter_two_class_splits([(train, test)]) else []


def add_sampled_negatives(labels: Ints, seed: int) -> Ints:
    """Add negatives to positive `labels`: each pair reversed, and as many random pairs.

    A pair that follows from the positives by transitivity is never made a negative.
    """
    concepts = np.unique(labels[:, :2])
    random_pairs = np.random.default_rng(seed).choice(concepts, (len(labels), 2))
    pairs = filter_unimplied_pairs(np.concatenate([labels[:, 1::-1], random_pairs]), labels)
    return np.concatenate([labels, np.insert(pairs, 2, 0, axis=1)])


def filter_unimplied_pairs(pairs: Ints, positives: Ints) -> Ints:
    """Return the distinct `pairs` of labelled concepts that no chain of `positives` connects."""
    import networkx as nx

    positive_graph, pairs = nx.DiGraph(positives[:, :2].tolist()), np.unique(pairs, axis=0)
    return pairs[[not nx.has_path(positive_graph, *pair) for pair in pairs.tolist()]]


def expanded(fold: Fold) -> Fold:
    """Return `fold` with the labels that its training pairs imply by transitivity and asymmetry.

    Each inner split infers from its own training pairs. No validation or test pair is added, in
    either direction, so the scored pairs are unchanged and do not leak.
    """
    inner = [
        (_add_implied_labels(train, np.concatenate([valid, fold.test])), valid)
        for train, valid in fold.inner
    ]
    return Fold(_add_implied_labels(fold.train, fold.test), inner, fold.test)


def _add_implied_labels(labels: Ints, held_out: Ints) -> Ints:
    """Add implied labels. Existing labels take precedence; edges on a cycle imply nothing."""
    import networkx as nx

    positive_graph = nx.DiGraph(labels[labels[:, 2] == 1, :2].tolist())
    for members in list(nx.strongly_connected_components(positive_graph)):
        positive_graph.remove_edges_from(list(positive_graph.subgraph(members).edges))
    closure = [
        (first, last, 1)
        for first in positive_graph
        for last in nx.descendants(positive_graph, first)
    ]
    positives = np.array(sorted(closure), labels.dtype).reshape(-1, 3)
    positives = positives[
        ~np.isin(_encode_pair_keys(positives), _encode_pair_keys(labels[labels[:, 2] == 0]))
    ]
    implied = np.concatenate([positives, np.insert(positives[:, 1::-1], 2, 0, axis=1)])
    new_labels = implied[~np.isin(_encode_pair_keys(implied), _encode_pair_keys(labels))]
    return np.concatenate([labels, _exclude_pairs(new_labels, held_out)])


def _split_by_pairs(labels: Ints, rng: np.random.Generator) -> _SplitPairs:
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order, 2], kind="stable")]  # stratifies by label
    folds = np.argsort(order) % _FOLD_COUNT
    return [(labels[folds != fold], labels[folds == fold]) for fold in range(_FOLD_COUNT)]


def _split_by_concepts(labels: Ints, rng: np.random.Generator) -> _SplitPairs:
    held_out_masks = [
        in_group.any(axis=1) for in_group in _assign_concept_groups(labels, _FOLD_COUNT, rng)
    ]
    return [(labels[~held_out], labels[held_out]) for held_out in held_out_masks]


def _split_into_disjoint_halves(labels: Ints, rng: np.random.Generator) -> _SplitPairs:
    first, second = (
        labels[in_group.all(axis=1)] for in_group in _assign_concept_groups(labels, 2, rng)
    )
    return [(first, second), (second, first)]


def _assign_concept_groups(labels: Ints, group_count: int, rng: np.random.Generator) -> list[Bools]:
    """Partition the concepts at random; return a (pair, end) membership mask for each group."""
    concepts = rng.permutation(np.unique(labels[:, :2]))
    return [np.isin(labels[:, :2], concepts[group::group_count]) for group in range(group_count)]


def _filter_two_class_splits(splits: _SplitPairs) -> _SplitPairs:
    return [part for part in splits if all(len(np.unique(side[:, 2])) == 2 for side in part)]


def _exclude_pairs(labels: Ints, excluded: Ints) -> Ints:
    return labels[
        ~np.isin(
            _encode_pair_keys(labels),
            [_encode_pair_keys(excluded), _encode_pair_keys(excluded[:, 1::-1])],
        )
    ]


def _encode_pair_keys(pairs: Ints) -> Ints:
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


_SPLITTERS: dict[PairSplit, Callable[[Ints, np.random.Generator], _SplitPairs]] = {
    "pairs": _split_by_pairs,
    "concepts": _split_by_concepts,
    "disjoint": _split_into_disjoint_halves,
}
