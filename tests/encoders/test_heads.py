import math
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from threading import Event
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from encoders.metrics import (
    compute_classification_metrics,
    compute_mean_ranks,
    compute_ranking_metrics,
    find_best_threshold,
)
from encoders.prerequisites.linear_head import score_with_linear_head
from encoders.prerequisites.siamese_head import score_with_siamese_head
from encoders.recommendation import recurrent, reranker
from encoders.recommendation.recurrent import train_recurrent
from encoders.recommendation.scoring import BASELINES, compute_next_lecture_ranks, count_transitions
from encoders.torch_state import limit_torch_threads
from kg.pair_splits import cross_validation
from kg.views import Views


def test_ranking_metrics_match_worked_values():
    assert compute_mean_ranks(
        np.array([[3, 1, 2, 2], [0, 0, 0, 0]]), np.array([2, 0])
    ).tolist() == [
        2.5,
        2.5,
    ]
    metrics = compute_ranking_metrics(np.array([1, 3, 20]))
    assert metrics["mrr"] == pytest.approx((1 + 1 / 3 + 1 / 20) / 3)
    assert metrics["hits@10"] == pytest.approx(2 / 3)
    assert metrics["ndcg@10"] == pytest.approx((1 + 1 / math.log2(4)) / 3)


def test_classification_metrics_match_worked_values():
    labels, scores = np.array([1, 1, 1, 0, 0]), np.array([0.9, 0.4, 0.3, 0.6, 0.1])
    assert compute_classification_metrics(labels, scores, 0.5) == pytest.approx(
        {"precision": 1 / 2, "recall": 1 / 3, "f1": 0.4, "macro_f1": 0.4, "auc": 4 / 6}
    )
    assert find_best_threshold(labels, scores) == pytest.approx(0.2)


@pytest.mark.parametrize("head", [score_with_siamese_head, score_with_linear_head])
def test_pair_head_distinguishes_a_pair_from_its_reverse(head):
    vectors = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
    labels = np.array(
        [(a, b, vectors[a, 0] > vectors[b, 0]) for a, b in permutations(range(40), 2)]
    )
    fold = cross_validation(labels, "concepts", 0)[0]
    scores, threshold = head(vectors, fold, 0)
    assert compute_classification_metrics(fold.test[:, 2], scores, threshold)["f1"] > 0.9

    fold.test[:, 2] ^= 1
    np.testing.assert_array_equal(head(vectors, fold, 0)[0], scores)


@pytest.mark.parametrize(
    ("name", "ranks"),
    [("popularity", [1, 3]), ("next in the syllabus", [2, 3]), ("Markov", [1, 3])],
)
def test_baselines_rank_the_next_lecture(name, ranks):
    train, test = (
        Views.from_histories([[0, 2, 3], [0, 2], [3, 2]]),
        Views.from_histories([[0, 2, 1]]),
    )
    actual = compute_next_lecture_ranks(
        BASELINES[name](train, 4), test, test.find_transition_indices(), 4, np.array([[1], [3]])
    )
    assert actual.among_all.tolist() == ranks
    assert actual.among_negatives.tolist() == [2 if name == "next in the syllabus" else 1, 2]


@given(st.lists(st.lists(st.sampled_from([0, 1, 15, 16]), max_size=6), max_size=5))
def test_count_transitions_stays_within_each_history(histories):
    views = Views.from_histories(histories[::-1]).select_learners(np.arange(len(histories))[::-1])
    for gap, counts in enumerate(count_transitions(views, 17, 3), 1):
        expected = np.zeros((17, 17))
        for history in histories:
            for pair in zip(history, history[gap:], strict=False):
                expected[pair] += 1
        np.testing.assert_array_equal(counts.toarray(), expected)
    assert views.lectures[views.find_transition_indices()].tolist() == [
        i for history in histories for i in history[:-1]
    ]


def test_reranker_gradient_matches_autograd():
    rng = np.random.default_rng(0)
    logits, features = rng.normal(size=(6, 5)), rng.normal(size=(6, 5, 3))
    rows = torch.tensor(rng.normal(size=(4 + 49 + 1, 48)) / 5, requires_grad=True)
    hidden = (torch.tensor(features) @ rows[1:4] + rows[0]).relu()
    scores = torch.tensor(logits) + (hidden @ rows[5:-1] + rows[4]).relu() @ rows[-1]
    (-scores.log_softmax(1)[:, 0].mean()).backward()
    actual = reranker.compute_gradient(logits, features, rows.detach().numpy().ravel())
    np.testing.assert_allclose(actual, rows.grad.ravel(), atol=1e-12)


@pytest.mark.parametrize("max_full_softmax_lectures", [5, 4])
def test_train_recurrent_uses_more_than_the_last_view(max_full_softmax_lectures, monkeypatch):
    monkeypatch.setattr(recurrent, "_MAX_FULL_SOFTMAX_LECTURES", max_full_softmax_lectures)
    monkeypatch.setattr(recurrent, "_NEGATIVE_COUNT", 2)
    histories = [[0, 2, 3], [1, 2, 4]]
    vectors = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
    test = Views.from_histories(histories)
    scorer = train_recurrent(vectors, Views.from_histories(histories * 100), test, 0)
    assert compute_next_lecture_ranks(
        scorer, test, test.find_transition_indices(), 5
    ).among_all.tolist() == [1, 1, 1, 1]


def test_train_recurrent_uses_its_own_rng_and_can_be_stopped():
    views = Views.from_histories([[0, 2, 3], [1, 2, 4]] * 20)
    vectors = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
    contexts, initial_rng_state = (
        views.build_contexts(views.find_transition_indices(), 20),
        torch.get_rng_state(),
    )
    with limit_torch_threads(1), ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: train_recurrent(vectors, views, views, 0), range(2))
    np.testing.assert_array_equal(first(contexts), second(contexts))
    assert torch.equal(torch.get_rng_state(), initial_rng_state)
    (stop := Event()).set()
    with patch.object(recurrent.RecurrentModel, "compute_loss") as loss:
        train_recurrent(vectors, views, views, 0, stop)
    loss.assert_not_called()
