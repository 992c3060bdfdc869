import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from encoders.recommendation.candidates import ContentPrior
from encoders.recommendation.ranker import build_ranker, train_ranker
from encoders.recommendation.scoring import compute_next_lecture_ranks, fit_markov_baseline
from kg.graph_file import load_graph
from kg.table import load_table
from kg.views import Views
from pipelines import recommend
from pipelines.evaluate import recommend as evaluation
from pipelines.recommend import Recommender


def test_recommend_command_continues_a_history(kg, sample_files):
    arguments = ["recommend", *sample_files, "--history", "calculus-1", "Continuity", "--json"]
    matches = json.loads(kg(*arguments, "-k", 100))
    assert matches[0] | {"score": 0} == {
        "id": "calculus-3",
        "type": "lecture",
        "name": "The slope of a curve",
        "score": 0,
    }
    scores = [match["score"] for match in matches]
    assert (len(scores), sum(scores)) == (36, pytest.approx(1, abs=1e-3))
    assert scores == sorted(scores, reverse=True)
    new_matches = json.loads(kg(*arguments, "-k", 100, "--new-only"))
    assert {match["id"] for match in matches} - {match["id"] for match in new_matches} == {
        "calculus-1"
    }
    for typo, expected in (("calculos-1", "calculus-1"), ("Continuty", "Continuity")):
        assert expected in kg("recommend", *sample_files, "--history", typo, status=2)
    variant_arguments = [
        "recommend",
        *sample_files,
        "--history",
        "lecture:calculus-1",
        " continuity",
        "--json",
    ]
    assert kg(*variant_arguments) == kg(*arguments)


def test_recommend_command_reads_a_views_file(kg, sample_files, tmp_path):
    views, output = tmp_path / "views.csv", tmp_path / "next.csv"
    views.write_text("learner,lecture,time\n007,algebra-3,2\n=1+1,calculus-4,1\n007,algebra-2,1\n")
    kg("recommend", *sample_files, "--views", views, "-k", 2, "-o", output)
    header, *rows = csv.reader(output.read_text().splitlines())
    assert header == ["learner", "rank", "lecture", "score"]
    assert [row[:3] for row in rows[::2]] == [
        ["007", "1", "algebra-4"],
        ["'=1+1", "1", "calculus-5"],
    ]
    assert "is also an input" in kg(
        "recommend", *sample_files, "--views", views, "-o", views, status=2
    )


def test_recommender_caches_its_weights(sample_files, monkeypatch):
    first = Recommender(*sample_files).after(["algebra-1"])
    monkeypatch.delattr(recommend, "train_ranker")
    assert Recommender(*sample_files).after(["algebra-1"]) == first


def test_recommender_follows_the_syllabus_without_views(sample_files):
    graph = load_graph(sample_files[0])
    graph = replace(graph, curriculum=replace(graph.curriculum, views=Views()))
    assert Recommender(graph, sample_files[1]).after(["algebra-5"])[0].id == "algebra-6"


def test_train_ranker_learns_second_order_transitions(sample_files):
    """Half of the learners work backwards, so only their last step tells where they go."""
    curriculum, vectors = (
        load_graph(sample_files[0]).curriculum,
        load_table(sample_files[1]).get_type_vectors("lecture"),
    )
    starts = np.random.default_rng(0).integers(8, 29, 330)
    histories = [start + (-1) ** i * np.arange(8) for i, start in enumerate(starts)]
    train, test = Views.from_histories(histories[:300]), Views.from_histories(histories[300:])
    transitions = test.find_transition_indices()[test.find_transition_indices() % 8 > 0]
    prior = ContentPrior(vectors, curriculum)
    ranker = build_ranker(prior, train, train_ranker(prior, train))
    assert (compute_next_lecture_ranks(ranker, test, transitions, 37).among_all == 1).mean() > 0.95
    assert (
        compute_next_lecture_ranks(fit_markov_baseline(train, 37), test, transitions, 37).among_all
        == 1
    ).mean() < 0.85


def test_evaluate_recommend_samples_transitions_of_a_long_log(sample_files, monkeypatch):
    monkeypatch.setattr(evaluation, "_MAX_TEST_STEPS", 40)
    for result in evaluation.evaluate_recommend(*sample_files, models=["ranker"], repeats=2):
        assert result.protocol["test_steps"] == 80
        # With fewer than 100 lectures, the sampled negatives are all of them.
        assert result.breakdown["100 sampled"]["mrr"] == pytest.approx(result.metrics["mrr"])
