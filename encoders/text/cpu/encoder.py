"""The multi-threaded CPU text encoder for BERT and RoBERTa models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Tokenizer, normalizers

from encoders.distributed import get_thread_count
from encoders.text.cpu.network import OnnxBert
from encoders.text.cpu.quantization import quantize_bert
from encoders.text.cpu.weights import load_bert
from encoders.text.models import TextModel, translate_load_errors
from encoders.text.tokenization import WindowTokenizer, enable_lowercasing
from encoders.text.windows import Pooling, SpecialTokens, TokenBudget, Windows, pool_states
from kg.utils.arrays import Floats, normalize_rows
from kg.utils.parallel import map_in_threads

if TYPE_CHECKING:
    from encoders.text.head import Head

_NORMALIZER_ATTRIBUTES = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
_MIN_COSINE = 0.994  # mean over _PROBE_TEXTS; keeps the mean over other texts above 0.99
# Random tokens reveal outlier channels as well as real text does, and favour no language.
_CALIBRATION_LENGTHS = 4, 30, 96, 96
_TOKENS_PER_BATCH = 300
_PROBE_TEXTS = (
    "Photosynthesis",
    "Week 3: supply, demand and the price of bread",
    "A matrix is invertible if, and only if, its determinant is not 0. We prove it for n = 2.",
    "Last time we saw why the empire fell apart. Today, I want to ask who gained from that, "
    "and how we can know. Open the first of the two letters, please, and look at its date.",
)


class CpuEncoder:
    """An ONNX network and its tokenizer. It stays in float32 if int8 is too inaccurate."""

    def __init__(
        self, model: TextModel, pooling: Pooling | None = None, quantise: bool = True
    ) -> None:
        self._config = config = model.get_config(pooling)
        with translate_load_errors(model.name):
            self._tokenizer = _load_tokenizer(model)
            bert = load_bert(model)
            self.network = float_network = OnnxBert(bert, output_activations=quantise)
            probe = self._tokenizer.encode("a")
            self._special_tokens = SpecialTokens.from_encoding(
                probe.ids, probe.special_tokens_mask, len(bert.position_embeddings)
            )
            self.window_tokenizer = WindowTokenizer(
                self._tokenize_texts, self._special_tokens, config
            )
            self._head: Head | None = None
            if config.head_modules:
                from encoders.text import head  # imports torch

                pooled_dim = bert.token_embeddings.shape[1] * len(config.pooling_modes)
                self._head = head.Head(config.head_modules, pooled_dim)
        if quantise:
            rng = np.random.default_rng(0)
            windows = [
                self._special_tokens.wrap_window(
                    rng.integers(
                        len(bert.token_embeddings),
                        size=min(length, self._special_tokens.max_window_length),
                    ).tolist()
                )
                for length in _CALIBRATION_LENGTHS
            ]
            budget = TokenBudget(1, self._special_tokens.max_window_length)
            expected = self.encode(_PROBE_TEXTS, budget)
            self.network = OnnxBert(quantize_bert(bert, float_network, windows))
            if not np.vecdot(self.encode(_PROBE_TEXTS, budget), expected).mean() >= _MIN_COSINE:
                self.network = float_network
        self.is_quantized = self.network is not float_network

    def encode(self, texts: Sequence[str], budget: TokenBudget) -> Floats:
        """Return float32 unit vectors of shape (len(texts), dim)."""
        vectors = map_in_threads(
            partial(self._encode_text, budget), texts, get_thread_count(), len(texts)
        )
        return normalize_rows(np.array(list(vectors)))

    def encode_batched(self, texts: Sequence[str], max_length: int) -> Floats:
        """Encode the first `max_length` tokens of short texts, in batches across texts.

        int8 activations are scaled by batch, so a vector depends slightly on the other texts.
        """
        windows = self.window_tokenizer.split_texts(texts, TokenBudget(1, max_length, spread=False))
        order = sorted(range(len(texts)), key=lambda index: len(windows[index][0]))
        batches = self._batch_windows([windows[index][0] for index in order])
        pooled = np.concatenate([*map_in_threads(self._pool_batch, batches, get_thread_count())])
        if self._head is not None:
            pooled = np.array([self._head.transform_array(vector) for vector in pooled])
        return normalize_rows(pooled[np.argsort(order), : self._config.truncate_dim])

    def get_vocabulary_size(self) -> int:
        """Return the number of token ids."""
        return int(self._tokenizer.get_vocab_size())

    def decode_tokens(self, token_ids: Sequence[int]) -> list[str]:
        """Return the text of each token."""
        return [self._tokenizer.decode([token_id]) for token_id in token_ids]

    def _encode_text(self, budget: TokenBudget, text: str) -> Floats:
        """Return the unnormalized embedding. Equal-length windows are batched to reuse weights."""
        [windows] = self.window_tokenizer.split_texts([text], budget)
        pooled = list(map(self._pool_batch, self._batch_windows(sorted(windows, key=len))))
        vector: Floats = np.concatenate(pooled).sum(axis=0)
        if self._head is not None:
            vector = self._head.transform_array(vector / len(windows))
        return vector[: self._config.truncate_dim]

    def _batch_windows(self, windows: Windows) -> Iterator[list[list[int]]]:
        """Add special tokens to `windows`, which are sorted by length, and batch equal lengths."""
        for length, group in groupby(map(self._special_tokens.wrap_window, windows), len):
            while batch := list(islice(group, max(1, _TOKENS_PER_BATCH // length))):
                yield batch

    def _pool_batch(self, batch: list[list[int]]) -> Floats:
        mask = np.ones((1, len(batch[0]), 1), np.float32)
        mask[:, : self.window_tokenizer.get_pooling_start(len(batch[0]))] = 0
        states = self.network.compute_states(batch)
        pooled: Floats = pool_states(np, states, mask, self._config.pooling_modes)
        return pooled

    def _tokenize_texts(self, texts: list[str]) -> list[list[int]]:
        # Unlike encode, this call releases the GIL. A batch of one stays on this thread.
        encode = partial(self._tokenizer.encode_batch_fast, add_special_tokens=False)
        return [encode([text])[0].ids for text in texts]


def _load_tokenizer(model: TextModel) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(model.directory / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer):
        # Where the two files differ, transformers follows tokenizer_config.json.
        config = model.read_config("tokenizer_config.json")
        for key, attribute in _NORMALIZER_ATTRIBUTES.items():
            if config.get(key) is not None:
                setattr(tokenizer.normalizer, attribute, config[key])
    if model.sentence_config.do_lower_case:
        enable_lowercasing(tokenizer)
    return tokenizer
