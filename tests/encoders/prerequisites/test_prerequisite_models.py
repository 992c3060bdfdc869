import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from encoders.engine.cpu.overlap import compute_row_dot_products, count_row_orderings
from encoders.prerequisites.corrections import fit_prerequisite_model
from encoders.prerequisites.features import PairFeatureExtractor
from encoders.prerequisites.label_features import LabelFeatureExtractor
from kg import sample
from kg.pair_splits import cross_validation
from pipelines.build import build


def create_extractor(graph):
    vectors = np.random.default_rng(0).normal(size=(graph.count_nodes("concept"), 16)).astype("f")
    return PairFeatureExtractor(graph.merge_splits(), vectors)


@given(st.integers(0, 10**6))
def test_row_comparisons_match_dense_arithmetic(seed):
    rng = np.random.default_rng(seed)
    dense = rng.integers(1, 4, (6, 90)) * (rng.random((6, 90)) < rng.random((6, 1)) ** 3)
    first, second = rng.integers(6, size=(2, 20))
    matrix, left, right = sparse.csr_array(dense), dense[first], dense[second]
    is_shared = (left > 0) & (right > 0)
    assert (
        compute_row_dot_products(matrix, matrix, first, second).tolist()
        == (left * right).sum(1).tolist()
    )
    assert count_row_orderings(matrix, first, second).tolist() == [
        (is_shared & test).sum(1).tolist() for test in (True, left < right, left > right)
    ]


def test_pair_feature_extractor_matches_worked_values(write_source):
    graph = build(
        write_source(
            concepts_csv="name,description,links\nforce,A push.,\n"
            "net force,The sum of all. Each force and each other force counts.,Force\n",
            lectures_csv="id,course,title,text\n1,a,A,force\n2,a,B,net force and force\n"
            "3,b,C,net force\n4,b,D,force\n5,c,E,force\n6,c,F,net force\n7,d,G,force\n",
        )
    )
    features = {
        name: value.item()
        for name, value in create_extractor(graph).compute_features(np.array([[0, 1]])).items()
    }
    expected = {
        "in name": 1,
        "in name back": 0,
        "first sentence": 0,
        "opening": 1,
        "text": np.log(3) / 3,
        "link": 1,
        "link back": 0,
        "courses": 3,
        "earlier": 2 / 4,
        "earlier back": 1 / 4,
        "present": 1 / 4,
        "present back": 1 / 6,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected)


def test_label_feature_extractor_follows_chains():
    labels = np.array([[0, 1, 1], [1, 2, 1], [2, 3, 1], [4, 0, 0]])
    features = LabelFeatureExtractor(labels, np.eye(5, dtype="f")).compute_features(
        np.array([[0, 3], [3, 0], [0, 4]])
    )
    # Columns: the reverse is positive, is negative, is implied; the pair itself is implied.
    assert features[:, :4].tolist() == [[0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0]]


@pytest.fixture(scope="module")
def sample_fold():
    graph = build(sample.FOLDER)
    return create_extractor(graph), cross_validation(graph.curriculum.prerequisites, "pairs", 0)[0]


def test_fit_prerequisite_model_learns_reversed_labels(sample_fold):
    extractor, fold = sample_fold
    scores = fit_prerequisite_model(extractor, fold.train[:, [1, 0, 2]])(fold.test[:, 1::-1])
    assert ((scores >= 0.5) == fold.test[:, 2]).mean() > 0.8


def test_fit_prerequisite_model_accepts_only_positives(sample_fold):
    extractor, fold = sample_fold
    model, positives = (
        fit_prerequisite_model(extractor, fold.train[fold.train[:, 2] == 1]),
        fold.test[:, 2] == 1,
    )
    assert (model(fold.test[positives]) >= 0.5).mean() > 0.6
    assert (model(fold.test[positives, 1::-1]) < 0.5).all()


@pytest.mark.parametrize("label", [0, 1])
def test_fit_prerequisite_model_applies_one_label_locally(sample_fold, label):
    extractor, fold = sample_fold
    labels = fold.train[fold.train[:, 2] == label][:1]
    model, label_free_model = (
        fit_prerequisite_model(extractor, labels),
        fit_prerequisite_model(extractor, labels[:0]),
    )
    assert model(labels).tolist() == [label]
    assert np.abs(model(fold.test) - label_free_model(fold.test)).max() < 0.25
