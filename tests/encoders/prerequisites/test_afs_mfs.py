import json
from dataclasses import replace
from math import log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from encoders.metrics import compute_classification_metrics
from encoders.prerequisites.afs_mfs import (
    AfsMfs,
    AfsMfsNetwork,
    OneStepLstm,
    encode_articles,
    truncate_to_words,
)
from encoders.prerequisites.manual_features import FEATURES, ManualFeatures
from kg.pair_splits import cross_validation
from kg.utils.text import extract_first_sentence
from pipelines.build import build

NAMES = [feature.name for feature in FEATURES]
POINT = {
    "name": "Point",
    "description": "A point has no size. A circle has one centre.",
    "links": ["Euclid"],
    "backlinks": ["Line", "Plane", "Dot"],
    "categories": ["Basic geometry", "Zero"],
}
CIRCLE = {
    "name": "Circle",
    "description": "A circle is all points near one point. No point has size.",
    "links": ["point", "Wheel", "Pi"],
    "backlinks": ["Wheel", "Pi"],
    "categories": ["basic_geometry"],
}
PRIME = {"name": "Prime", "description": "Two divisors.", "categories": ["Numbers"]}


@pytest.fixture
def build_graph(write_source, tmp_path):
    def build_from_concepts(*concepts):
        lines = "\n".join(map(json.dumps, concepts))
        return build(write_source(concepts_jsonl=lines), tmp_path / "graph.h5")

    return build_from_concepts


def compute_named_features(graph, first, second, **settings):
    pair = np.array([[graph.ids.index(first), graph.ids.index(second)]])
    return dict(zip(NAMES, ManualFeatures(graph, **settings)(pair)[0].tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "forward", "backward"),
    [
        ("mentions of A in B", 3, 1),
        ("mentions of B in A", 1, 3),
        ("A in B's first sentence", 1, 0),
        ("B in A's first sentence", 0, 1),
        # Shared: a point has no size circle one. Not shared: centre is all points near.
        ("Jaccard similarity", 7 / 12, 7 / 12),
        ("shared category", 1, 1),
        ("B links to A", 1, 0),
        ("A links to B", 0, 1),
        ("links into A", 4, 2),
        ("links out of A", 1, 3),
        ("links into B", 2, 4),
        ("links out of B", 3, 1),
    ],
)
def test_manual_features_match_worked_values(build_graph, name, forward, backward):
    graph = build_graph(POINT, CIRCLE, PRIME)
    assert compute_named_features(graph, "Point", "Circle")[name] == pytest.approx(forward)
    assert compute_named_features(graph, "Circle", "Point")[name] == pytest.approx(backward)


def test_manual_features_of_unrelated_concepts_are_zero(build_graph):
    features = compute_named_features(build_graph(POINT, CIRCLE, PRIME), "Point", "Prime")
    assert {name for name, value in features.items() if value and "entropy" not in name} == {
        "links into A",
        "links out of A",
    }


def test_manual_features_compute_topic_entropy(build_graph):
    sea, sky = "wave tide reef " * 33, "star moon comet " * 33
    texts = {"sea": sea, "sky": sky, "both": sea + sky, "blank": ""}
    texts |= {f"{name}{i}": texts[name] for name in ("sea", "sky") for i in range(3)}
    graph = build_graph(*({"name": name, "description": text} for name, text in texts.items()))
    features = compute_named_features(graph, "sea", "both", topic_count=2)
    minor_probability = 0.5 / 100  # the prior gives each topic half a word, beside the article's 99
    pure_entropy = -minor_probability * log(minor_probability) - (1 - minor_probability) * log(
        1 - minor_probability
    )
    assert features["topic entropy of A"] == pytest.approx(pure_entropy, abs=0.002)
    assert features["topic entropy of B"] == pytest.approx(log(2), abs=0.002)


def test_manual_features_compare_chinese_by_character(build_graph):
    graph = build_graph(
        {"name": "点", "description": "点无大小。圆有心。"},
        {"name": "圆", "description": "圆由点组成。"},
    )
    features = compute_named_features(graph, "点", "圆")
    assert features["Jaccard similarity"] == pytest.approx(2 / 10)
    assert (features["A in B's first sentence"], features["B in A's first sentence"]) == (1, 0)


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        (
            "Found by J. J. Thomson, i.e. Sir Joseph. Later.",
            "Found by J. J. Thomson, i.e. Sir Joseph.",
        ),
        ("Pi is approx. three, or 3.14.It is odd.", "Pi is approx. three, or 3.14."),
        ("The sum\n x + y\n is even. So.", "The sum\n x + y\n is even."),
        ("No stops here\nNor here", "No stops here"),
        ("", ""),
    ],
)
def test_extract_first_sentence(text, sentence):
    assert extract_first_sentence(text) == sentence


def test_manual_features_report_absent_groups(build_graph):
    graph = build_graph(POINT, CIRCLE)
    assert ManualFeatures(graph).absent_features == []
    assert ManualFeatures(graph, ["text", "category"]).absent_features == NAMES[8:]
    assert not any(
        list(compute_named_features(graph, "Point", "Circle", groups=["text"]).values())[7:]
    )
    assert (
        ManualFeatures(build_graph({"name": "a", "description": "?"})).absent_features == NAMES[7:]
    )
    assert (
        ManualFeatures(build_graph({"name": "a", "backlinks": ["b"]})).absent_features == NAMES[:8]
    )


def test_compute_scaled_features_fits_only_training_pairs(build_graph):
    graph = build_graph(POINT, CIRCLE, PRIME)
    point, circle, prime = map(graph.ids.index, ("Point", "Circle", "Prime"))
    train, test = np.array([[point, circle], [circle, point]]), np.array([[prime, point]])
    train_features, test_features = ManualFeatures(graph).compute_scaled_features(train, test)
    # log(1 + mentions) is 2 log 2 and log 2 in training, and 0 for the test pair.
    assert [*train_features[:, 0], test_features[0, 0]] == pytest.approx([1, -1, -3])


@given(st.lists(st.sampled_from(["word", "x²,", "圆", "é"]), max_size=12), st.integers(1, 12))
def test_truncate_to_words_keeps_k_words(words, k):
    assert truncate_to_words([" ".join(words)], k) == [" ".join(words[:k])]


def test_truncate_to_words_counts_chinese_characters():
    assert truncate_to_words(["圆周率pi是常数"], 5) == ["圆周率pi是"]


def test_encode_articles_averages_the_penultimate_layer(build_graph, tiny_encoder):
    from transformers import AutoModel, AutoTokenizer

    graph = build_graph({"name": "Sets", "description": "Sets hold things in no order"})
    tokens = AutoTokenizer.from_pretrained(tiny_encoder)("Sets hold things", return_tensors="pt")
    # The test model has one layer, so the layer before it is the embeddings.
    mean = AutoModel.from_pretrained(tiny_encoder).embeddings(tokens["input_ids"])[0].mean(0)
    vectors, _ = encode_articles(graph, tiny_encoder, k=3)
    assert vectors[0] == pytest.approx((mean / mean.norm()).detach().numpy(), abs=1e-3)


def test_one_step_lstm_matches_torch():
    lstm, reference, inputs = OneStepLstm(5), torch.nn.LSTM(5, 32), torch.randn(4, 5)
    rows = [*range(32), *range(64, 128)]  # all but the forget gate's
    lstm.gates.weight.data = reference.weight_ih_l0[rows]
    lstm.gates.bias.data = (reference.bias_ih_l0 + reference.bias_hh_l0)[rows]
    torch.testing.assert_close(lstm(inputs), reference(inputs[None])[0][0])


def test_afs_mfs_network_has_78_output_features():
    assert AfsMfsNetwork(torch.zeros(2, 768)).output_layer.in_features == 78


@pytest.fixture
def chain_graph(build_graph):
    """Twelve concepts, each of which links to all that come before it."""
    names = [f"step {letter}" for letter in "abcdefghijkl"]
    return build_graph(*({"name": name, "links": names[:i]} for i, name in enumerate(names)))


def build_first_fold(get_label):
    pairs = [(a, b, get_label(a, b)) for a in range(12) for b in range(12) if a != b]
    return cross_validation(np.array(pairs, np.int32), "pairs", seed=0)[0]


def test_afs_mfs_learns_from_links_with_manual_features(chain_graph):
    fold, model = build_first_fold(lambda a, b: a < b), AfsMfs(chain_graph, automatic=False)
    assert compute_classification_metrics(fold.test[:, 2], *model(fold, 0))["f1"] == 1
    assert model.protocol["encoder"] is None


def test_afs_mfs_learns_from_text_with_automatic_features(chain_graph, tiny_encoder):
    fold, model = build_first_fold(lambda a, b: a % 2), AfsMfs(chain_graph, tiny_encoder, groups=())
    assert compute_classification_metrics(fold.test[:, 2], *model(fold, 0))["f1"] == 1


def test_afs_mfs_depends_on_seed_and_not_on_test_labels(chain_graph, tiny_encoder):
    fold, model = build_first_fold(lambda a, b: a < b), AfsMfs(chain_graph, tiny_encoder)
    scores, threshold = model(fold, 0)
    repeated = model(replace(fold, test=fold.test ^ [0, 0, 1]), 0)
    assert (scores.tolist(), threshold) == (repeated[0].tolist(), repeated[1])
    assert model(fold, 1)[0].tolist() != scores.tolist()
    assert model.protocol == {
        "encoder": tiny_encoder,
        "k": 400,
        "absent_features": NAMES[:8],
        "reduced": True,
    }


def test_afs_mfs_with_every_source_is_not_reduced(build_graph, tiny_encoder):
    assert not AfsMfs(build_graph(POINT, CIRCLE), tiny_encoder).protocol["reduced"]
