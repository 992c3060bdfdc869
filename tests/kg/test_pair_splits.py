from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kg.pair_splits import add_sampled_negatives, build_transfer_fold, cross_validation
from kg.views import Views, split_learners

LABELS = np.array([(a, b, int(a < b)) for a, b in permutations(range(20), 2)])


def to_row_set(pairs):
    return set(map(tuple, pairs.tolist()))


def collect_concepts(pairs):
    return set(pairs[:, :2].flat)


@given(st.integers(0, 10**6), st.sampled_from(["pairs", "concepts", "disjoint"]))
def test_cross_validation_obeys_its_rule_in_outer_and_inner_splits(seed, split):
    folds = cross_validation(LABELS, split, seed)
    assert len(folds) >= 5
    for fold in folds:
        assert fold.inner
        assert all(
            to_row_set(train) | to_row_set(valid) <= to_row_set(fold.train)
            for train, valid in fold.inner
        )
        for train, test in [(fold.train, fold.test), *fold.inner]:
            assert not to_row_set(train) & to_row_set(test)
            unseen = (~np.isin(test[:, :2], list(collect_concepts(train)))).sum(axis=1)
            assert unseen.min() >= {"pairs": 0, "concepts": 1, "disjoint": 2}[split]
    if split == "pairs":
        assert sorted(np.concatenate([fold.test for fold in folds]).tolist()) == LABELS.tolist()


def test_build_transfer_fold_excludes_test_pairs_in_both_directions():
    test = np.array([[0, 1, 1], [3, 2, 0]])
    [fold] = build_transfer_fold([LABELS], test, 0)
    assert to_row_set(LABELS) - to_row_set(fold.train) == {
        (0, 1, 1),
        (1, 0, 0),
        (2, 3, 1),
        (3, 2, 0),
    }


@given(st.integers(0, 10**6))
def test_add_sampled_negatives_excludes_implied_pairs(seed):
    completed = add_sampled_negatives(np.array([[i, i + 1, 1] for i in range(6)]), seed)
    assert len(completed) >= 12
    assert all((a < b) == label for a, b, label in completed)


def test_views_transitions_and_contexts_stay_within_a_learner():
    views = Views.from_histories([[5, 6, 7], [8], [1, 2]])
    assert views.find_transition_indices().tolist() == [0, 1, 4]
    assert views.build_contexts(np.array([2, 4]), 2).tolist() == [[6, 7], [-1, 1]]


def test_split_learners_does_not_divide_a_history():
    parts = split_learners(Views.from_histories([[i] * 3 for i in range(30)] + [[99, 99]]), 0)
    assert [len(part) for part in parts] == [24, 3, 3]
    assert sorted(i for part in parts for i in set(part.lectures)) == list(range(30))
