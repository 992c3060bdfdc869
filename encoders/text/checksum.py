"""A checksum of a text model that does not depend on its path or its save format."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xxhash
from safetensors import safe_open

from encoders.text.cpu.weights import normalize_weight_name
from encoders.text.models import TextModel, translate_load_errors
from encoders.text.sentence_config import read_json

# Task heads and buffers, which saving adds or drops.
_UNUSED_WEIGHT = re.compile(r"(pooler|cls|lm_head|classifier|vocab_\w+)\.|.*_ids$")
_ARCHITECTURE_KEYS = "model_type", "num_hidden_layers", "num_attention_heads", "hidden_act"
_MAX_TENSOR_SIZE, _SAMPLED_COLUMN_COUNT = 2_000_000, 32


def compute_checksum(model: TextModel, probe_token_ids: list[int]) -> str:
    """Return a checksum of the weights, the pipeline, and the token ids of a fixed text."""
    config, architecture = model.sentence_config, model.read_config("config.json")
    parts: list[object] = [
        probe_token_ids,
        [architecture.get(key) for key in _ARCHITECTURE_KEYS],
        (config.pooling_modes, config.prompt, config.truncate_dim),
        config.include_prompt or not config.prompt,
    ]
    with translate_load_errors(model.name):
        parts.append(sorted(_hash_weights(model.directory, f"{architecture.get('model_type')}.")))
        for class_name, directory in config.head_modules:
            options = read_json(directory / "config.json")
            activation = options.get("activation_function", "Tanh").rpartition(".")[2]
            weights = sorted(_hash_weights(directory))
            parts.append((class_name, activation, bool(options.get("use_residual")), weights))
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def _hash_weights(directory: Path, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Yield each tensor's name and hash, in float16 so that a half-precision copy matches.

    Of a large matrix, such as the token embeddings, the first columns of every row are hashed.
    """
    for path in directory.glob("model*.safetensors"):
        with safe_open(path, "numpy") as file:
            names = file.keys()
            needs_torch = any(file.get_slice(name).get_dtype() == "BF16" for name in names)
        with safe_open(path, "pt" if needs_torch else "numpy") as file:
            for name in names:
                if _UNUSED_WEIGHT.match(key := normalize_weight_name(name.removeprefix(prefix))):
                    continue
                tensor = file.get_slice(name)
                shape = tensor.get_shape()
                is_large = len(shape) == 2 and math.prod(shape) > _MAX_TENSOR_SIZE
                column_count = min(shape[1], _SAMPLED_COLUMN_COUNT) if is_large else 0
                values = tensor[:, :column_count] if is_large else file.get_tensor(name)
                with np.errstate(over="ignore"):
                    array = np.asarray(values.float() if needs_torch else values).astype("<f2")
                yield key, xxhash.xxh3_64_intdigest(array.tobytes())
