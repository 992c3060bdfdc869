"""The paper's word2vec and doc2vec baselines."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from encoders.baselines.negative_sampling import Corpus, train_input_vectors
from encoders.baselines.word_vectors import WordVectors
from encoders.text.windows import TokenBudget
from encoders.torch_state import fork_seeded_rng
from kg.utils.arrays import Floats
from kg.utils.progress import Progress

_CHINESE_CHARACTER = re.compile("[\u3400-\u9fff]")
_TRAINING_TOKEN_BUDGET = 15_000_000
_SPAN_LENGTH, _SPANS_PER_TEXT, _LSTM_BATCH_SIZE, _MAX_LSTM_STEPS = 32, 8, 128, 300


def tokenize_words(text: str) -> list[str]:
    """Split `text` into lower-case words. Chinese is segmented with jieba."""
    tokens = re.findall(r"\w+", text.lower())
    if not _CHINESE_CHARACTER.search(text):
        return tokens
    import jieba

    jieba.setLogLevel(logging.WARNING)
    return [
        word
        for token in tokens
        for word in (jieba.cut(token) if _CHINESE_CHARACTER.search(token) else [token])
    ]


def get_default_epochs(texts: Sequence[list[str]]) -> int:
    """Return the number of epochs: from 5 for a large corpus to 40 for a small one."""
    return int(np.clip(_TRAINING_TOKEN_BUDGET // max(1, sum(map(len, texts))), 5, 40))


def train_doc2vec(texts: Sequence[list[str]], dim: int, epochs: int, seed: int) -> Floats:
    """Train PV-DBOW paragraph vectors of shape (len(texts), dim)."""
    _, corpus = _index_corpus(texts)
    return train_input_vectors(
        corpus, len(texts), dim, epochs, seed, window=0, subsampling_threshold=1e-4
    )


def train_word2vec(texts: Sequence[list[str]], dim: int, epochs: int, seed: int) -> WordVectors:
    """Train a CBOW vector for every word of `texts`."""
    vocabulary, corpus = _index_corpus(texts)
    vectors = train_input_vectors(
        corpus, len(vocabulary), dim, epochs, seed, window=5, subsampling_threshold=1e-3
    )
    return WordVectors(vocabulary, vectors)


def _index_corpus(texts: Sequence[list[str]]) -> tuple[dict[str, int], Corpus]:
    """Number the words by descending frequency, and encode `texts` with those numbers."""
    counts = Counter(chain.from_iterable(texts))
    vocabulary = {word: index for index, (word, _) in enumerate(counts.most_common())}
    words = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(texts)), np.int32)
    documents = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, texts)))
    return vocabulary, Corpus(words, documents)


class _LstmSpanEncoder(nn.Module):
    """An LSTM over frozen word vectors. Its state at a final [CLS] token encodes the span."""

    def __init__(self, word_vectors: Tensor, dim: int) -> None:
        super().__init__()
        padding_row = torch.zeros_like(word_vectors[:1])
        self.embedding = nn.Embedding.from_pretrained(torch.cat([word_vectors, padding_row]))
        self.cls_token = nn.Parameter(torch.zeros(1, 1, word_vectors.shape[1]))
        self.lstm = nn.LSTM(word_vectors.shape[1], dim, batch_first=True)
        # A high forget-gate bias retains the start of the span.
        nn.init.constant_(self.lstm.get_parameter("bias_hh_l0")[dim : 2 * dim], 3.0)

    def forward(self, spans: Sequence[Sequence[int]]) -> Tensor:
        padding = [self.embedding.num_embeddings - 1]
        ids = torch.tensor([padding * (_SPAN_LENGTH - len(span)) + list(span) for span in spans])
        inputs = torch.cat([self.embedding(ids), self.cls_token.expand(len(ids), -1, -1)], 1)
        return normalize(self.lstm(inputs)[0][:, -1])


def encode_with_lstm(
    texts: Sequence[list[str]], words: WordVectors, dim: int, seed: int, progress: Progress
) -> Floats:
    """Train an LSTM over `words`, and encode each text as its mean state over evenly spaced spans.

    The paper does not specify the LSTM's objective. This one is contrastive: two spans of the
    same text are a positive pair, with in-batch negatives.
    """
    rng = np.random.default_rng(seed)
    token_ids = [[words.vocabulary[word] for word in text if word in words] for text in texts]
    centered = torch.as_tensor(words.vectors - words.vectors.mean(axis=0))
    with fork_seeded_rng(seed):
        encoder = _LstmSpanEncoder(normalize(centered) * centered.shape[1] ** 0.5, dim)
    optimizer = torch.optim.Adam(encoder.parameters(), 3e-3)

    def sample_span(ids: list[int]) -> list[int]:
        length = min(_SPAN_LENGTH, (len(ids) + 1) // 2)
        start = rng.integers(len(ids) - length + 1)
        return ids[start : start + length]

    step_count = min(_MAX_LSTM_STEPS, len(texts))
    for step in range(step_count):
        batch = [token_ids[i] for i in rng.permutation(len(texts))[:_LSTM_BATCH_SIZE]]
        anchors, positives = encoder([sample_span(ids) for ids in batch * 2]).chunk(2)
        optimizer.zero_grad()
        cross_entropy(10 * anchors @ positives.T, torch.arange(len(batch))).backward()
        optimizer.step()
        progress("Training the LSTM", step + 1, step_count)
    budget = TokenBudget(_SPANS_PER_TEXT, _SPAN_LENGTH)
    with torch.no_grad():
        return torch.stack([encoder(budget.split_tokens(ids)).mean(0) for ids in token_ids]).numpy()
