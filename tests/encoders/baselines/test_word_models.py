import bz2
import gzip
import lzma

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

from encoders.baselines.negative_sampling import (
    Corpus,
    Weights,
    compute_keep_probabilities,
    train_tokens,
)
from encoders.baselines.word_models import (
    encode_with_lstm,
    tokenize_words,
    train_doc2vec,
    train_word2vec,
)
from encoders.baselines.word_vectors import read_word_vectors
from kg.errors import InputError
from kg.utils.arrays import normalize_rows
from kg.utils.progress import ignore_progress

TOPIC_COUNT = 4
TEXT_ENTRIES = "limit 1 0.5 \r\n导数 -2 3e0\nlimit 9 9\n".encode()
BINARY_ENTRIES = [
    word.encode() + b" " + np.array(vector, "<f4").tobytes()
    for word, vector in (("limit", [1, 0.5]), ("导数", [-2, 3]), ("limit", [9, 9]))
]


@pytest.fixture(scope="module")
def texts():
    """Text i has the topic i % TOPIC_COUNT, and each topic has 50 words of its own."""
    word_indices = np.random.default_rng(0).integers(50, size=(40, 300))
    return [[f"{i % TOPIC_COUNT}_{j}" for j in row] for i, row in enumerate(word_indices)]


def compute_neighbor_accuracy(vectors, topics):
    vectors = normalize_rows(vectors - vectors.mean(axis=0))
    return np.mean(topics[(vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1)] == topics)


@pytest.mark.parametrize("radius", [0, 1, 3])
def test_train_tokens_matches_autograd(radius):
    rng = np.random.default_rng(0)
    batch = Corpus(np.array([0, 1, 2, 1, 3, 4], np.int32), np.array([0, 0, 0, 0, 1, 1], np.int32))
    negatives = np.array([[5, 0], [6, 2], [0, 1], [1, 4], [2, 6], [3, 5]])
    initial = rng.normal(0, 0.5, (2, 7, 10)).astype(np.float32)
    inputs, outputs = (torch.tensor(array, requires_grad=True) for array in initial)
    for i, (word, document) in enumerate(zip(*batch, strict=True)):
        distances = np.abs(np.arange(6) - i)
        in_window = (distances > 0) & (distances <= radius) & (batch.documents == document)
        rows = batch.words[in_window] if radius else [document]
        logits = outputs @ inputs[rows].mean(0)
        noise_logits = logits[negatives[i][negatives[i] != word]]
        (logsigmoid(logits[word]) + logsigmoid(-noise_logits).sum()).backward()
        inputs.data += 0.1 * len(rows) * inputs.grad
        outputs.data += 0.1 * outputs.grad
        inputs.grad = outputs.grad = None

    weights = Weights(*initial.copy(), noise_bounds=10 * np.arange(1, 8))
    train_tokens(
        weights, batch, np.full(6, radius), 10 * negatives + 5, 0.1, np.zeros((2, 10), "f")
    )
    np.testing.assert_allclose(weights.inputs, inputs.detach(), atol=1e-5)
    np.testing.assert_allclose(weights.outputs, outputs.detach(), atol=1e-5)


def test_compute_keep_probabilities_subsamples_only_frequent_words():
    probabilities = compute_keep_probabilities(np.array([900, 90, 10]), threshold=0.009)
    np.testing.assert_allclose(probabilities, [0.1 + 0.01, 0.1**0.5 + 0.1, 1])


@pytest.mark.parametrize(("epochs", "is_clustered"), [(0, False), (20, True)])
def test_train_word2vec_clusters_words_by_topic(texts, epochs, is_clustered):
    words = train_word2vec(texts, 16, epochs, seed=0)
    accuracy = compute_neighbor_accuracy(words.vectors, np.array([w[0] for w in words.vocabulary]))
    assert accuracy > 0.95 if is_clustered else accuracy < 0.5


def test_train_doc2vec_clusters_texts_by_topic_and_accepts_an_empty_text(texts):
    vectors = train_doc2vec([*texts, []], 16, 100, seed=0)
    assert vectors.shape == (41, 16) and np.isfinite(vectors).all()
    assert compute_neighbor_accuracy(vectors[:40], np.arange(40) % TOPIC_COUNT) > 0.95


def test_encode_with_lstm_clusters_texts_by_topic(texts):
    words = train_word2vec(texts, 16, 20, seed=0)
    vectors = encode_with_lstm([*texts, ["unknown"]], words, 8, 0, ignore_progress)
    assert compute_neighbor_accuracy(vectors[:40], np.arange(40) % TOPIC_COUNT) > 0.95


@pytest.mark.parametrize(
    "train",
    [train_doc2vec, lambda *arguments: train_word2vec(*arguments).vectors],
    ids=["doc2vec", "word2vec"],
)
def test_train_input_vectors_is_deterministic_on_one_thread(monkeypatch, texts, train):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    first, repeated, reseeded = (train(texts, 8, 2, seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, repeated)
    assert not np.array_equal(first, reseeded)


def test_tokenize_words_segments_chinese():
    assert tokenize_words("函数的导数, Chain rule") == ["函数", "的", "导数", "chain", "rule"]


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)],
)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", TEXT_ENTRIES),
        ("word2vec.txt", b"3 2\n" + TEXT_ENTRIES),
        ("newlines.bin", b"3 2\n" + b"\n".join(BINARY_ENTRIES) + b"\n"),
        ("packed.bin", b"3 2\n" + b"".join(BINARY_ENTRIES)),
    ],
)
def test_read_word_vectors_reads_each_format(tmp_path, name, content, suffix, compress):
    path = tmp_path / (name + suffix)
    path.write_bytes(compress(content))
    words = read_word_vectors(path)
    assert words.vocabulary == {"limit": 0, "导数": 1}
    assert words.vectors.tolist() == [[1, 0.5], [-2, 3]]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.txt", b"", "dimension"),
        ("a.txt", b"0 2\n", "no entries"),
        ("a.txt", b"a 1 2\nb 1\n", "expected 2 values in entry 2, got 1"),
        ("a.txt", b"a 1 x\n", "convert"),
        ("a.txt", b"a 1 nan\n", "NaN"),
        ("a.txt", b"4 2\n" + TEXT_ENTRIES, "expected 4 entries, got 3"),
        ("a.bin", TEXT_ENTRIES, "word count"),
        ("a.bin", b"1 99999999999\na ", "dimension"),
        ("a.bin", b"1 2\n" + BINARY_ENTRIES[0][:-4], "expected 2 values"),
        ("a.gz", TEXT_ENTRIES, "gzip"),
    ],
)
def test_read_word_vectors_rejects_a_malformed_file(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=rf"cannot be read as word vectors \(.*{reason}"):
        read_word_vectors(tmp_path / name)
