"""Training of CBOW word2vec and PV-DBOW doc2vec: Hogwild SGD with negative sampling.

Both models predict a word from the mean of some input vectors: those of the words in its window
(Mikolov et al., 2013), or that of its document (Le and Mikolov, 2014). The hyperparameters are
gensim's defaults.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from encoders.distributed import get_thread_count
from encoders.engine.cpu.jit import jit_helper, jit_kernel
from encoders.engine.cpu.memory import allocate_aligned_zeros
from encoders.engine.cpu.row_ops import ONE, ZERO, add, dot, f32, fill, lower_bound
from kg.utils.arrays import Floats, Ints

_INITIAL_LEARNING_RATE, _FINAL_LEARNING_RATE = 0.025, 0.0001
_NEGATIVES = 5
_NOISE_EXPONENT = 0.75
_TOKENS_PER_BATCH = 10_000
_MAX_LOGIT = f32(6)  # a prediction beyond it causes no update
_DRAW_RANGE = 2**40


class Corpus(NamedTuple):
    """Concatenated documents. The arrays have one entry per token."""

    words: Ints
    documents: Ints


class Weights(NamedTuple):
    """The trainable vectors, and the noise distribution of negative sampling."""

    inputs: Floats  # one row per word (CBOW) or per document (PV-DBOW)
    outputs: Floats  # one row per word
    noise_bounds: Ints  # a draw selects the first word whose bound is at least the draw


def compute_keep_probabilities(word_counts: Ints, threshold: float) -> Floats:
    """Compute the probability that subsampling keeps a token, for each word."""
    ratios = threshold * word_counts.sum() / word_counts
    return np.minimum(np.sqrt(ratios) + ratios, 1)


def train_input_vectors(
    corpus: Corpus,
    input_count: int,
    dim: int,
    epochs: int,
    seed: int,
    *,
    window: int,
    subsampling_threshold: float,
) -> Floats:
    """Train and return input vectors of shape (input_count, dim).

    With `window` > 0 the inputs are the words at most `window` tokens from the target (CBOW).
    With `window` = 0 the input is the target's document (PV-DBOW).
    """
    word_counts, token_count = np.bincount(corpus.words), len(corpus.words)
    noise = word_counts**_NOISE_EXPONENT
    weights = Weights(
        allocate_aligned_zeros(input_count, dim),
        allocate_aligned_zeros(len(word_counts), dim),
        np.cumsum(noise / noise.sum() * _DRAW_RANGE).astype(np.int64),
    )
    weights.inputs[:] = np.random.default_rng(seed).uniform(-1 / dim, 1 / dim, (input_count, dim))
    keep_probabilities = compute_keep_probabilities(word_counts, subsampling_threshold)

    def train_batch(epoch: int, start: int) -> None:
        rng = np.random.default_rng([seed, epoch + 1, start])
        words, documents = (array[start : start + _TOKENS_PER_BATCH] for array in corpus)
        is_kept = rng.random(len(words)) < keep_probabilities[words]
        batch = Corpus(words[is_kept], documents[is_kept])
        radii = rng.integers(min(1, window), window + 1, len(batch.words))
        draws = rng.integers(weights.noise_bounds[-1], size=(len(batch.words), _NEGATIVES))
        learning_rate = np.interp(
            epoch + start / token_count, [0, epochs], [_INITIAL_LEARNING_RATE, _FINAL_LEARNING_RATE]
        )
        train_tokens(weights, batch, radii, draws, learning_rate, allocate_aligned_zeros(2, dim))

    with ThreadPoolExecutor(get_thread_count()) as executor:
        for epoch in range(epochs):
            starts = range(0, token_count, _TOKENS_PER_BATCH)
            list(executor.map(partial(train_batch, epoch), starts))
    return weights.inputs


@jit_kernel
def train_tokens(
    weights: Weights, batch: Corpus, radii: Ints, draws: Ints, learning_rate: float, scratch: Floats
) -> None:
    """Take one SGD step per token of `batch`.

    `radii[i]` is the window radius of token i, or 0 to predict it from its document. `draws[i]`
    selects its negatives. `scratch` has shape (2, dim).
    """
    words, documents, inputs = batch.words, batch.documents, weights.inputs
    mean, update, dim = scratch[0], scratch[1], inputs.shape[1]
    for i in range(len(words)):
        if radii[i] == 0:
            _update_outputs(
                weights, inputs[documents[i]], words[i], draws[i], learning_rate, update
            )
            add(inputs[documents[i]], update, ONE, dim)
            continue
        start = lower_bound(documents, max(i - radii[i], 0), i, documents[i])
        stop = lower_bound(documents, i, min(i + radii[i] + 1, len(words)), documents[i] + 1)
        fill(mean, ZERO, dim)
        for j in range(start, stop):
            if j != i:
                add(mean, inputs[words[j]], ONE / f32(stop - start - 1), dim)
        _update_outputs(weights, mean, words[i], draws[i], learning_rate, update)
        for j in range(start, stop):
            if j != i:  # as in the original word2vec, each input takes the mean's whole update
                add(inputs[words[j]], update, ONE, dim)


@jit_helper
def _update_outputs(
    weights: Weights, hidden: Floats, target: int, draws: Ints, learning_rate: float, update: Floats
) -> None:
    """Step the output vectors of `target` and its negatives; put `hidden`'s step in `update`."""
    dim, bounds = len(hidden), weights.noise_bounds
    fill(update, ZERO, dim)
    for k in range(len(draws) + 1):
        word = lower_bound(bounds, 0, len(bounds), draws[k - 1]) if k else target
        output = weights.outputs[word]
        logit = dot(hidden, output, dim)
        if (k == 0 or word != target) and abs(logit) < _MAX_LOGIT:
            step = (f32(k == 0) - ONE / (ONE + np.exp(-logit))) * f32(learning_rate)
            add(update, output, step, dim)
            add(output, hidden, step, dim)
