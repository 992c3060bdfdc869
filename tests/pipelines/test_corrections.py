"""Corrections change their own pairs, and an inferred edge never displaces a label."""

import networkx as nx
import numpy as np
import polars as pl
import pytest

from encoders.prerequisites.corrections import select_training_labels
from pipelines.context import QueryContext
from pipelines.prerequisites.queries import PrerequisiteQueries


@pytest.fixture(scope="module")
def context(sample_files):
    return QueryContext(*sample_files)


@pytest.fixture(scope="module")
def unlabelled(context):
    return context.get_prerequisites([])


@pytest.fixture
def fit_labels(context, tmp_path):
    """Return a function that infers the graph from label files, each given as rows of indices."""

    def fit_files(*files):
        ids, paths = context.graph.ids, []
        for index, rows in enumerate(files):
            paths.append(tmp_path / f"labels-{index}.csv")
            named_rows = [(ids[first], ids[second], label) for first, second, label in rows]
            columns = ["prerequisite", "concept", "label"]
            pl.DataFrame(named_rows, columns, orient="row").write_csv(paths[-1])
        return context.get_prerequisites(paths)

    return fit_files


def select_errors(model, count):
    """Return `count` rejections of the model's edges and `count` true pairs that it lacks."""
    labels = model.graph.curriculum.prerequisites.tolist()
    positives = {(first, second) for first, second, label in labels if label}
    inferred_edges = {edge for edge in model.direct_edges if not model.dag.edges[edge]["labelled"]}
    wrong_edges = sorted(inferred_edges - positives)
    missing_edges = sorted(positives - set(model.dag.edges))
    return [(*pair, 0) for pair in wrong_edges[:count]] + [
        (*pair, 1) for pair in missing_edges[:count]
    ]


def assert_only_labelled_pairs_change(context, before, after, corrections):
    corrected_pairs = {frozenset(row[:2]) for row in corrections}
    pairs = context.pair_features.generate_candidates()
    is_other = [frozenset(pair) not in corrected_pairs for pair in pairs.tolist()]
    np.testing.assert_array_equal(
        before.inference.model(pairs[is_other]), after.inference.model(pairs[is_other])
    )
    assert after.inference.model(np.array(corrections)).tolist() == [row[2] for row in corrections]


@pytest.mark.parametrize("classes", [{0, 1}, {0}, {1}])
@pytest.mark.parametrize("count", [4, 25])
def test_prerequisites_apply_corrections_locally(context, unlabelled, fit_labels, classes, count):
    corrections = [row for row in select_errors(unlabelled, count) if row[2] in classes]
    assert_only_labelled_pairs_change(context, unlabelled, fit_labels(corrections), corrections)


@pytest.mark.parametrize("in_one_file", [True, False])
def test_prerequisites_separate_corrections_from_suggestions(
    context, unlabelled, fit_labels, in_one_file
):
    labels, ids = unlabelled.graph.curriculum.prerequisites.tolist(), unlabelled.graph.ids
    suggested = (
        PrerequisiteQueries(unlabelled).suggest_pairs(60).select("prerequisite", "concept").rows()
    )
    pairs = [[ids.index(first), ids.index(second)] for first, second in suggested]
    answers = [(*pair, int([*pair, 1] in labels)) for pair in pairs]
    trained = fit_labels(answers)
    assert set(trained.direct_edges) != set(unlabelled.direct_edges)

    corrections = [row for row in select_errors(trained, 8) if list(row[:2]) not in pairs]
    files = [sorted(answers + corrections)] if in_one_file else [answers, corrections]
    assert_only_labelled_pairs_change(context, trained, fit_labels(*files), corrections)


def test_prerequisites_fit_a_sample_split_into_positives_and_negatives(unlabelled, fit_labels):
    labels = np.random.default_rng(0).permutation(unlabelled.graph.curriculum.prerequisites)[:90]
    by_class = [labels[labels[:, 2] == label].tolist() for label in (0, 1)]
    split, joined = map(PrerequisiteQueries, (fit_labels(*by_class), fit_labels(labels.tolist())))
    assert split.get_direct_pairs().equals(joined.get_direct_pairs())


def test_direct_edges_keep_a_label_that_an_inferred_chain_implies(unlabelled, fit_labels):
    first, middle, last = nx.dag_longest_path(nx.DiGraph(unlabelled.direct_edges))[:3]
    assert (first, last) not in unlabelled.direct_edges
    assert (first, last) in fit_labels([(first, last, 1)]).direct_edges
    chain = [(first, middle, 1), (middle, last, 1)]
    assert (first, last) not in fit_labels([*chain, (first, last, 1)]).direct_edges


@pytest.mark.parametrize(
    ("positive_count", "false_positive_count", "true_negative_count", "expected_count"),
    [
        (8, 8, 0, 0),
        (200, 200, 10, 0),
        (50, 0, 1, 0),
        (300, 2, 0, 300),
        (70, 30, 100, 200),
        (0, 10, 30, 40),
    ],
)
def test_select_training_labels_tells_samples_from_corrections(
    positive_count, false_positive_count, true_negative_count, expected_count
):
    counts = positive_count, false_positive_count, true_negative_count
    mask = select_training_labels(np.repeat([1, 0, 0], counts), np.repeat([0.2, 0.9, 0.1], counts))
    assert mask.tolist() == [index < expected_count for index in range(sum(counts))]
