import sqlite3

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel, AutoTokenizer

from encoders.projection import project_vectors
from encoders.text.encoder import TextEncoder
from encoders.text.models import ENGLISH_MODEL, MULTILINGUAL_MODEL, select_default_text_model
from encoders.text.windows import TokenBudget

TEXTS = ["a vector is an arrow", "the slope of a line is its rise over each step", "limit"]


@pytest.fixture
def encoder(tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    return TextEncoder(tiny_encoder)


def tokenize_windows(budget, text, tokenize):
    return budget.select_windows([tokenize(segment) for segment in budget.select_segments(text)])


def test_token_budget_spreads_windows_from_start_to_end():
    assert TokenBudget(3, 2).split_tokens(list(range(10))) == [[0, 1], [4, 5], [8, 9]]
    assert TokenBudget(3, 4).split_tokens(list(range(6))) == [[0, 1, 2], [3, 4, 5]]
    assert TokenBudget(1, 2).split_tokens(list(range(10))) == [[0, 1]]
    assert TokenBudget(3, 2).split_tokens([]) == [[]]


def test_token_budget_splits_a_short_text_only_at_the_model_limit():
    tokens = list(range(7))
    assert TokenBudget(4, 2, max_unsplit_length=8).split_tokens(tokens) == [tokens]
    assert TokenBudget(4, 2, max_unsplit_length=8).limit_length(4).split_tokens(tokens) == [
        [0, 1, 2],
        [3, 4, 5, 6],
    ]


def test_select_segments_returns_only_the_windows_of_a_long_text():
    recorded_texts = []

    def tokenize(text):
        recorded_texts.append(text)
        return [int(word) for word in text.split()]

    text = "\n\n  ".join(map(str, range(10_000, 20_000)))
    windows = tokenize_windows(TokenBudget(3, 4), text, tokenize)
    assert windows[0] == [10_000, 10_001, 10_002, 10_003]
    assert windows[1] == [14_997, 14_998, 14_999, 15_000]
    assert windows[2] == [19_996, 19_997, 19_998, 19_999]
    assert sum(map(len, recorded_texts)) < 120


def test_select_segments_collapses_whitespace():
    text = " " * 5000 + "a b" + " " * 5000 + "c"
    for budget in (TokenBudget(1, 8), TokenBudget(2, 4, max_unsplit_length=8)):
        assert tokenize_windows(budget, text, str.split) == [["a", "b", "c"]]


@given(st.text("ab ", max_size=400), st.integers(1, 4), st.integers(1, 9), st.booleans())
def test_select_windows_never_exceeds_the_budget(text, count, length, spread):
    windows = tokenize_windows(TokenBudget(count, length, spread), text, list)
    assert 1 <= len(windows) <= count
    assert max(map(len, windows)) <= length


def test_encode_returns_the_mean_hidden_state(encoder, tiny_encoder):
    model, tokenizer = (
        AutoModel.from_pretrained(tiny_encoder),
        AutoTokenizer.from_pretrained(tiny_encoder),
    )
    for text, vector in zip(TEXTS, encoder.encode(TEXTS, TokenBudget(1, 64)), strict=True):
        with torch.no_grad():
            mean = model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
        np.testing.assert_allclose(vector, mean / mean.norm(), atol=2e-3)


def test_encode_includes_the_end_of_a_long_text(encoder):
    prefix = "vector " * 2000
    first, second = encoder.encode(
        [prefix + "limit " * 50, prefix + "slope " * 50], TokenBudget(2, 500)
    )
    assert first @ second < 0.999


def test_encode_deduplicates_and_caches_texts(encoder, tiny_encoder, monkeypatch):
    recorded_texts, encode = [], encoder.backend.encode
    monkeypatch.setattr(
        encoder.backend, "encode", lambda *call: recorded_texts.extend(call[0]) or encode(*call)
    )
    vectors = encoder.encode(TEXTS * 2, TokenBudget(1, 64))
    assert sorted(recorded_texts) == sorted(TEXTS)

    second_encoder = TextEncoder(tiny_encoder)
    np.testing.assert_array_equal(second_encoder.encode(TEXTS, TokenBudget(1, 64)), vectors[:3])
    assert "backend" not in vars(second_encoder)
    assert not np.allclose(second_encoder.encode(TEXTS, TokenBudget(1, 2)), vectors[:3])


def test_encode_recomputes_a_corrupt_cache(encoder, tmp_path):
    vectors = encoder.encode(TEXTS, TokenBudget(1, 64))
    [cache] = tmp_path.glob("*.sqlite")
    with sqlite3.connect(cache) as database:
        database.execute("UPDATE vectors SET vector = zeroblob(128)")
    np.testing.assert_array_equal(encoder.encode(TEXTS, TokenBudget(1, 64)), vectors)
    cache.write_bytes(b"not a database" * 100)
    np.testing.assert_array_equal(encoder.encode(TEXTS, TokenBudget(1, 64)), vectors)


@pytest.mark.parametrize(
    ("texts", "model"),
    [
        (TEXTS, ENGLISH_MODEL),
        (["Derivative", "Integral", "Limit"], ENGLISH_MODEL),
        (["导数", "极限"], MULTILINGUAL_MODEL),
        (["Die Ableitung einer Funktion beschreibt ihre Steigung."], MULTILINGUAL_MODEL),
        ([TEXTS[1] * 8] * 60 + ["导数描述函数在某一点附近的变化率。" * 20], MULTILINGUAL_MODEL),
    ],
)
def test_select_default_text_model_follows_the_language(texts, model):
    assert select_default_text_model(texts) == model


@pytest.mark.parametrize("dim", [3, 5, 9])
def test_project_vectors_preserves_inner_products(dim):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(20, 3)) @ rng.normal(size=(3, 5))).astype(np.float32)
    projected = project_vectors(vectors, dim, rng)
    assert projected.shape == (20, dim)
    np.testing.assert_allclose(projected @ projected.T, vectors @ vectors.T, atol=1e-4)


def test_encode_with_chained_pooling_feeds_each_window_into_the_next(tiny_encoder):
    model, tokenizer = (
        AutoModel.from_pretrained(tiny_encoder),
        AutoTokenizer.from_pretrained(tiny_encoder),
    )
    first, second = (
        tokenizer(words, return_tensors="pt").input_ids for words in ("a vector is", "an arrow")
    )
    with torch.no_grad():
        inputs = model.get_input_embeddings()(second)
        inputs[0, 0] = model(first).last_hidden_state[0, 0]
        expected = model(inputs_embeds=inputs).last_hidden_state[0, 0]
    [vector] = TextEncoder(tiny_encoder, as_in_paper=True).encode(
        TEXTS[:1], TokenBudget(2, 3, spread=False)
    )
    np.testing.assert_allclose(vector, expected / expected.norm(), atol=2e-3)
