import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kg.pair_splits import Fold, cross_validation, expanded


def get_added_rows(train, test=()):
    fold = Fold(np.array(train, np.int32), [], np.array(test, np.int32).reshape(-1, 3))
    rows = list(map(tuple, expanded(fold).train.tolist()))
    assert rows[: len(train)] == train
    return sorted(rows[len(train) :])


def test_fold_expansion_adds_the_closure_and_reversed_pairs():
    assert get_added_rows([(0, 1, 1), (1, 2, 1), (1, 0, 0)]) == [(0, 2, 1), (2, 0, 0), (2, 1, 0)]


def test_fold_expansion_omits_test_pairs_in_both_directions():
    for test in ([(0, 2, 1)], [(0, 2, 0)], [(2, 0, 0)]):
        assert get_added_rows([(0, 1, 1), (1, 2, 1)], test) == [(1, 0, 0), (2, 1, 0)]


def test_fold_expansion_ignores_test_labels():
    assert get_added_rows([(0, 1, 1), (2, 3, 1)], [(1, 2, 1)]) == [(1, 0, 0), (3, 2, 0)]


def test_fold_expansion_keeps_existing_labels():
    assert get_added_rows([(0, 1, 1), (1, 2, 1), (0, 2, 0)]) == [(1, 0, 0), (2, 1, 0)]


def test_fold_expansion_ignores_cycles():
    assert get_added_rows([(0, 1, 1), (1, 2, 1), (2, 0, 1), (2, 3, 1)]) == [(3, 2, 0)]
    assert get_added_rows([(0, 1, 0)]) == []


@given(st.integers(0, 1000), st.sampled_from(["pairs", "concepts", "disjoint"]))
def test_fold_expansion_adds_no_scored_or_duplicate_pair(seed, split):
    rng = np.random.default_rng(seed)
    pairs = [(a, b) for a in range(14) for b in range(14) if a != b and rng.random() < 0.5]
    labels = np.array([(a, b, rng.random() < (0.6 if a < b else 0.03)) for a, b in pairs])
    for before in cross_validation(labels, split, seed):
        after = expanded(before)
        parts = [(fold.train, fold.test) for fold in (before, after)]
        for (train, held_out), (expanded_train, expanded_held_out) in [
            parts,
            *zip(before.inner, after.inner, strict=True),
        ]:
            assert np.array_equal(held_out, expanded_held_out)
            assert len(np.unique(expanded_train[:, :2], axis=0)) == len(expanded_train)
            scored = {frozenset(row[:2]) for row in [*held_out, *before.test]}
            assert not scored & {frozenset(row[:2]) for row in expanded_train[len(train) :]}
            assert set(expanded_train[:, :2].flat) == set(train[:, :2].flat)
