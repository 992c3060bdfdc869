"""The torch text encoder: for a GPU, for fine-tuning, and for architectures other than BERT."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from encoders.hardware import has_bfloat16
from encoders.text.head import Head
from encoders.text.models import TextModel, translate_load_errors
from encoders.text.tokenization import WindowTokenizer, enable_lowercasing
from encoders.text.windows import Pooling, SpecialTokens, TokenBudget, Windows, pool_states
from encoders.torch_state import limit_torch_threads
from kg.errors import InputError
from kg.utils.arrays import Floats
from kg.utils.parallel import map_in_threads
from kg.utils.text import format_examples

_MAX_WORKER_COUNT, _SHARDS_PER_WORKER = 8, 4
_TOKENS_PER_BATCH, _TOKENS_PER_GPU_BATCH = 1536, 16384
_TEXTS_PER_TOKENIZER_CALL = 4096  # Encoding objects take far more memory than the ids


class TorchEncoder:
    """A transformers model and its tokenizer."""

    def __init__(self, model: TextModel, device: str, pooling: Pooling | None = None) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._config = model.get_config(pooling)
        with translate_load_errors(model.name):
            self.tokenizer = AutoTokenizer.from_pretrained(model.directory, trust_remote_code=False)
            if self._config.do_lower_case:
                enable_lowercasing(self.tokenizer.backend_tokenizer)
            self.network = _load_network(model)
            self._pooled_dim = self.network.config.hidden_size * len(self._config.pooling_modes)
            self._head = Head(self._config.head_modules, self._pooled_dim).to(device)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise InputError(
                f"{model.name}: has no vocabulary. Save the tokenizer in the model's directory."
            )
        self.network.to(device).eval()
        self.device = device
        self._uses_bfloat16 = has_bfloat16(device)
        self.pooling = pooling
        config = self.network.config
        # RoBERTa reserves its first two positions for padding.
        position_count = getattr(config, "max_position_embeddings", 514) - 2 * (
            config.model_type != "bert"
        )
        probe = self.tokenizer("a", return_special_tokens_mask=True)
        if not self._config.max_seq_length:
            position_count = min(position_count, self.tokenizer.model_max_length)
        self._special_tokens = SpecialTokens.from_encoding(
            probe["input_ids"], probe["special_tokens_mask"], position_count
        )
        with translate_load_errors(model.name):
            self.window_tokenizer = WindowTokenizer(
                self._tokenize_texts, self._special_tokens, self._config
            )

    def tokenize_windows(self, texts: Sequence[str], budget: TokenBudget) -> list[Windows]:
        """Return the windows of token ids that `budget` selects from each text."""
        return [
            windows
            for batch in batched(texts, _TEXTS_PER_TOKENIZER_CALL)
            for windows in self.window_tokenizer.split_texts(batch, budget)
        ]

    def embed_windows(self, texts: Sequence[Windows]) -> Tensor:
        """Return unit vectors of shape (len(texts), dim), with gradients if they are enabled."""
        vectors = torch.zeros(len(texts), self._pooled_dim, device=self.device)
        for window_index in range(max(map(len, texts))):
            text_indices = np.array(
                [i for i, windows in enumerate(texts) if window_index < len(windows)]
            )
            windows = [texts[text_index][window_index] for text_index in text_indices]
            for batch in self._batch_by_length([len(window) for window in windows]):
                rows = self._move_to_device(text_indices[batch])
                previous_states = (
                    vectors[rows] if self.pooling == "chained" and window_index else None
                )
                pooled = self._pool_windows([windows[i] for i in batch], previous_states)
                vectors = vectors.index_put((rows,), pooled, accumulate=self.pooling != "chained")
        if self._config.head_modules:
            window_counts = self._move_to_device(np.array([*map(len, texts)], np.float32))
            vectors = self._head(vectors / window_counts[:, None])
        return normalize(vectors[:, : self._config.truncate_dim])

    def encode(self, texts: Sequence[str], budget: TokenBudget) -> Floats:
        """Return float32 unit vectors of shape (len(texts), dim).

        On a CPU, each thread encodes its own shard. Threads that share a batch synchronize at every
        layer, and all stall when another process uses one of the cores.
        """
        windows = self.tokenize_windows(texts, budget)
        thread_count = torch.get_num_threads() if self.device == "cpu" else 1
        worker_count = min(thread_count, _MAX_WORKER_COUNT)
        size = (
            -(-len(windows) // (worker_count * _SHARDS_PER_WORKER))
            if worker_count > 1
            else len(windows)
        )

        @torch.inference_mode()
        def encode_shard(start: int) -> Floats:
            return self.embed_windows(windows[start : start + size]).cpu().numpy()

        with limit_torch_threads(thread_count // worker_count):
            return np.concatenate(
                [*map_in_threads(encode_shard, range(0, len(windows), size), worker_count)]
            )

    def encode_batched(self, texts: Sequence[str], max_length: int) -> Floats:
        """Encode the first `max_length` tokens of short texts."""
        return self.encode(texts, TokenBudget(1, max_length, spread=False))

    def get_vocabulary_size(self) -> int:
        """Return the number of token ids."""
        return len(self.tokenizer)

    def decode_tokens(self, token_ids: Sequence[int]) -> list[str]:
        """Return the text of each token."""
        return list(self.tokenizer.batch_decode([[token_id] for token_id in token_ids]))

    def _tokenize_texts(self, texts: list[str]) -> list[list[int]]:
        """Tokenize `texts` in one call, which uses all cores."""
        options = {"return_attention_mask": False, "return_token_type_ids": False}
        token_ids: list[list[int]] = self.tokenizer(
            texts, add_special_tokens=False, **options
        ).input_ids
        return token_ids

    def _pad_windows(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """Return the input ids and the attention mask, both of shape (windows, tokens)."""
        rows = list(map(self._special_tokens.wrap_window, windows))
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.full(mask.shape, self.tokenizer.pad_token_id or 0)
        tokens[mask] = np.fromiter(chain(*rows), int)
        return self._move_to_device(tokens), self._move_to_device(mask)

    def _move_to_device(self, values: NDArray[Any]) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def _pool_windows(self, windows: Windows, first_inputs: Tensor | None) -> Tensor:
        tokens, mask = self._pad_windows(windows)
        inputs = {"input_ids": tokens}
        if first_inputs is not None:
            token_embeddings = self.network.get_input_embeddings()(tokens)
            inputs = {
                "inputs_embeds": torch.cat([first_inputs[:, None], token_embeddings[:, 1:]], 1)
            }
        is_penultimate = self.pooling == "penultimate"
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=self._uses_bfloat16):
            output = self.network(
                **inputs, attention_mask=mask.long(), output_hidden_states=is_penultimate
            )
        states: Tensor = (
            output.hidden_states[-2] if is_penultimate else output.last_hidden_state
        ).float()
        lengths = (len(self._special_tokens.wrap_window(window)) for window in windows)
        starts = self._move_to_device(
            np.array([*map(self.window_tokenizer.get_pooling_start, lengths)])
        )
        mask = mask & (torch.arange(mask.shape[1], device=self.device) >= starts[:, None])
        pooled: Tensor = pool_states(
            torch, states, mask[..., None].float(), self._config.pooling_modes
        )
        return pooled

    def _batch_by_length(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Yield batches of indices into `lengths`, grouped by length to minimize padding."""
        tokens_per_batch = _TOKENS_PER_BATCH if self.device == "cpu" else _TOKENS_PER_GPU_BATCH
        order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
        while order:
            size = max(1, tokens_per_batch // (lengths[order[0]] + 2))
            yield order[:size]
            order = order[size:]


def _load_network(model: TextModel) -> Any:
    """Load the transformer. Raises ValueError if a weight that it uses would be random."""
    if model.read_config("config.json").get("is_encoder_decoder"):
        raise ValueError("encoder-decoder models are not supported")
    network, loading_info = AutoModel.from_pretrained(
        model.directory,
        use_safetensors=True,
        trust_remote_code=False,
        dtype=torch.float32,
        output_loading_info=True,
    )
    if missing_keys := sorted(
        key for key in loading_info["missing_keys"] if not key.startswith("pooler.")
    ):
        raise ValueError(f"the checkpoint lacks the weights {format_examples(missing_keys)}")
    return network
