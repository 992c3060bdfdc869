"""Cached text embeddings of a graph's nodes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import astuple
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from encoders import distributed
from encoders.hardware import has_bfloat16, select_engine_device, select_torch_device
from encoders.text.checksum import compute_checksum
from encoders.text.cpu.weights import is_plain_bert
from encoders.text.models import MULTILINGUAL_MODEL, find_model, select_default_text_model
from encoders.text.sentence_config import SentenceConfig
from encoders.text.windows import DEFINITION_TOKENS, Pooling, TokenBudget
from kg.errors import InputError, TrainingError
from kg.graph import LECTURE, Graph
from kg.io.cache import ArrayCache
from kg.utils.arrays import Floats, Ints
from kg.utils.progress import Progress, ignore_progress
from kg.utils.text import format_examples

if TYPE_CHECKING:
    from encoders.text.cpu.encoder import CpuEncoder
    from encoders.text.transformer import TorchEncoder

DEFAULT_TOKENS, PAPER_TOKENS = 256, 1024
_WINDOW_LENGTH, _SHORT_WINDOW_LENGTH = 96, 64
_DEFINITION_BUDGET = TokenBudget(1, DEFINITION_TOKENS)  # a definition is at the start of its text
# Each block is cached when it is encoded, so an interrupted run loses at most one.
_TEXTS_PER_BLOCK, _TEXTS_PER_GPU_BLOCK = 256, 4096
_NAME_TOKENS = 16
_MAX_SAMPLED_TOKENS = 32_000
_CACHE_VERSION = 2  # incremented when the same model and text give another vector
_PROBE_TEXT = "The Derivative of a function measures how quickly its value changes"


class TextEncoder:
    """Encodes each distinct text once, and loads the model only on a cache miss."""

    def __init__(
        self,
        name: str,
        device: str = "auto",
        as_in_paper: bool = False,
        pooling: Pooling | None = None,
        quantise: bool = True,
    ) -> None:
        self.model, self._device, self._quantise = find_model(name), device, quantise
        self._pooling_override: Pooling | None = pooling or ("chained" if as_in_paper else None)
        self.pooling: str = self._pooling_override or _describe_pooling(self.model.sentence_config)

    @classmethod
    def from_graph(
        cls,
        graph: Graph,
        name: str | None,
        device: str = "auto",
        as_in_paper: bool = False,
        quantise: bool = True,
    ) -> TextEncoder:
        """Create the encoder `name`, or if that is None the default for the graph's language."""
        name = name or select_default_text_model(
            [text for text in graph.get_documents() if text], as_in_paper
        )
        return cls(name, device, as_in_paper, quantise=quantise)

    def get_token_budget(self, node_type: str, tokens: int | None) -> TokenBudget:
        """Return the token budget for `node_type`. `tokens` overrides a lecture's default."""
        if self.pooling == "chained":
            pass_count = 2 if node_type == LECTURE else 1
            return TokenBudget(pass_count, (tokens or PAPER_TOKENS) // 2, spread=False)
        if node_type != LECTURE:
            return _DEFINITION_BUDGET
        tokens = tokens or DEFAULT_TOKENS
        window_count = max(2, min(4, tokens // _SHORT_WINDOW_LENGTH), tokens // _WINDOW_LENGTH)
        return TokenBudget(
            window_count, tokens // window_count, max_unsplit_length=self.model.get_trained_length()
        )

    @cached_property
    def transformer(self) -> TorchEncoder:
        """The torch back end."""
        from encoders.text.transformer import TorchEncoder

        return TorchEncoder(self.model, select_torch_device(self._device), self._pooling_override)

    @cached_property
    def backend(self) -> CpuEncoder | TorchEncoder:
        """The fastest back end for this model and device."""
        if self._needs_torch:
            return self.transformer
        from encoders.text.cpu.encoder import CpuEncoder

        return CpuEncoder(self.model, self._pooling_override, self._quantise)

    @cached_property
    def _needs_torch(self) -> bool:
        return (
            self.pooling in ("chained", "penultimate")
            or not is_plain_bert(self.model)
            or self._is_on_gpu
        )

    @cached_property
    def _is_on_gpu(self) -> bool:
        # Only torch detects a Mac's GPU. On other systems its import is avoided.
        return (select_torch_device if sys.platform == "darwin" else select_engine_device)(
            self._device
        ) != "cpu"

    def get_settings(self, tokens: int | None) -> dict[str, Any]:
        """Return what a table records of this encoder. `tokens` is a lecture's budget."""
        budget = self.get_token_budget(LECTURE, tokens)
        return {
            "encoder": self.model.name,
            "encoder_checksum": self.checksum,
            "pooling": self.pooling,
            "tokens": budget.window_count * budget.length,
        }

    @cached_property
    def checksum(self) -> str:
        """The model's checksum, which is the same at any path, on any device, and quantised."""
        # The probe's token ids are cached, so that a fully cached run loads no model.
        cache = ArrayCache("token-ids", f"{self.model.compute_identity()} {_CACHE_VERSION}")
        if not (entries := cache.get([_PROBE_TEXT])):
            [token_ids] = self.backend.window_tokenizer.tokenize([_PROBE_TEXT])
            cache.put(entries := {_PROBE_TEXT: np.array(token_ids)})
        return compute_checksum(self.model, entries[_PROBE_TEXT].tolist())

    def require_readable(self, texts: Sequence[str], names: Sequence[str]) -> None:
        """Raise InputError if the model's vocabulary does not cover the language of some `texts`.

        `names` holds the name of each text for the message.
        """
        from encoders.text.languages import detect_foreign_texts, find_unreadable_texts

        if next(detect_foreign_texts(texts), None) is None:  # avoids loading the model
            return
        if indices := sorted(find_unreadable_texts(texts, self._vocabulary_scripts)):
            encoder = "an encoder for that language"
            if self.model.name != MULTILINGUAL_MODEL:
                encoder += f", such as {MULTILINGUAL_MODEL}"
            raise InputError(
                f"The table's text model, {self.model.name}, cannot read the language of "
                f"{format_examples([names[index] for index in indices])} "
                f"({len(indices):,} in all). "
                f"Run kg pretrain again with {encoder}."
            )

    @cached_property
    def _vocabulary_scripts(self) -> frozenset[str]:
        from encoders.text.languages import detect_vocabulary_scripts

        size = self.backend.get_vocabulary_size()
        tokens = self.backend.decode_tokens(range(0, size, 1 + size // _MAX_SAMPLED_TOKENS))
        return detect_vocabulary_scripts(tokens, size)

    def encode(
        self,
        texts: Sequence[str],
        budget: TokenBudget,
        progress: Progress = ignore_progress,
        step: str = "text",
    ) -> Floats:
        """Return float32 unit vectors of shape (len(texts), dim). Each rank encodes one shard."""
        if not texts:
            return np.empty((0, 0), np.float32)
        unique_texts = sorted(dict.fromkeys(texts), key=len, reverse=True)
        world_size = distributed.get_world_size()
        shards = [unique_texts[rank::world_size] for rank in range(world_size)]
        local_vectors = self._encode_with_cache(
            shards[distributed.get_rank()], budget, progress, step
        )
        vectors = np.concatenate(
            [part for part in distributed.all_gather_arrays(local_vectors) if part.size]
        )
        rows_by_text = {text: row for row, text in enumerate(chain(*shards))}
        return vectors[[rows_by_text[text] for text in texts]]

    def encode_name_lists(
        self, name_lists: Sequence[Sequence[str]], progress: Progress, step: str
    ) -> Floats:
        """Return a unit vector for each name of each list. A list is one batch and cache entry."""
        settings = _CACHE_VERSION, self._pooling_override, self._describe_precision()
        cache = ArrayCache("names", f"{self.model.compute_identity()} {settings}")
        lists = {"\n".join(names): names for names in name_lists if names}
        vectors = cache.get(lists)
        uncached_keys = [key for key in lists if key not in vectors]
        for index, key in enumerate(uncached_keys):
            progress(step, index, len(uncached_keys))
            encoded = self.backend.encode_batched(lists[key], _NAME_TOKENS)
            vectors[key] = encoded.astype(np.float16)
            cache.put({key: vectors[key]})
        if uncached_keys:
            progress(step, len(uncached_keys), len(uncached_keys))
        parts = [vectors["\n".join(names)] for names in name_lists if names]
        return np.concatenate(parts, dtype=np.float32)

    def _describe_precision(self) -> str:
        if not self._needs_torch:
            return "int8" if self._quantise else "float32"
        return (
            "torch bfloat16" if has_bfloat16(select_torch_device(self._device)) else "torch float32"
        )

    def _encode_with_cache(
        self, texts: Sequence[str], budget: TokenBudget, progress: Progress, step: str
    ) -> Floats:
        settings = (
            _CACHE_VERSION,
            self._pooling_override,
            astuple(budget),
            self._describe_precision(),
        )
        cache = ArrayCache("text", f"{self.model.compute_identity()} {settings}")
        vectors = cache.get(texts)
        uncached_texts = [text for text in texts if text not in vectors]
        size = _TEXTS_PER_GPU_BLOCK if self._is_on_gpu else _TEXTS_PER_BLOCK
        for start in range(0, len(uncached_texts), size):
            progress(step, start, len(uncached_texts))
            block = uncached_texts[start : start + size]
            encoded = self.backend.encode(block, budget)
            if not np.isfinite(encoded).all():
                raise TrainingError(
                    f"{self.model.name}: returned NaN or infinity for some texts, so no table was "
                    "written. Use another encoder."
                )
            new_entries = dict(zip(block, encoded, strict=True))
            cache.put(new_entries)
            vectors |= new_entries
        if uncached_texts:
            progress(step, len(uncached_texts), len(uncached_texts))
        return np.array([vectors[text] for text in texts], np.float32, ndmin=2)

    def encode_graph(
        self,
        graph: Graph,
        tokens: int | None = None,
        progress: Progress = ignore_progress,
        nodes: Ints | None = None,
    ) -> Floats:
        """Return a unit vector for each of `nodes`: ascending indices, by default all.

        `tokens` is a lecture's token budget.
        """
        nodes = np.arange(len(graph.ids)) if nodes is None else nodes
        parts = []
        for name, node_range in graph.types.items():
            selected_nodes = nodes[(nodes >= node_range.start) & (nodes < node_range.stop)].tolist()
            if texts := [graph.get_document(node) for node in selected_nodes]:
                budget = self.get_token_budget(name, tokens)
                parts.append(self.encode(texts, budget, progress, f"Reading {name} text"))
        return np.concatenate(parts)


def _describe_pooling(config: SentenceConfig) -> str:
    """Return the pipeline's steps as a table records them, such as "mean" or "first+dense"."""
    steps = ["prompt"] * bool(config.prompt)
    steps += ["first" if mode == "cls" else mode for mode in config.pooling_modes]
    return "+".join(steps + [module.class_name.lower() for module in config.head_modules])
