"""The weights of a BERT or RoBERTa model, as NumPy arrays."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from encoders.text.models import TextModel
from kg.utils.arrays import Floats

_MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "camembert")


class DenseWeights(NamedTuple):
    """A float32 linear layer: ``inputs @ weight + bias``."""

    weight: Floats
    bias: Floats


class QuantizedDenseWeights(NamedTuple):
    """``(inputs * input_scales) @ weight * output_scales + bias``, with 8-bit activations."""

    input_scales: Floats | None
    weight: NDArray[np.int8]
    output_scales: Floats
    bias: Floats


class LayerNormWeights(NamedTuple):
    """The parameters of a layer normalization."""

    scale: Floats
    bias: Floats


class LayerWeights(NamedTuple):
    """The weights of one transformer block."""

    query_key_value: DenseWeights | QuantizedDenseWeights
    attention_output: DenseWeights | QuantizedDenseWeights
    attention_norm: LayerNormWeights
    # The up- and down-projection of each group of neurons. The groups' outputs are summed.
    feed_forward: tuple[
        tuple[DenseWeights | QuantizedDenseWeights, DenseWeights | QuantizedDenseWeights], ...
    ]
    output_norm: LayerNormWeights


@dataclass(frozen=True)
class BertWeights:
    """The weights and hyperparameters of a model."""

    token_embeddings: Floats
    position_embeddings: Floats
    input_norm: LayerNormWeights
    layers: tuple[LayerWeights, ...]
    head_count: int
    epsilon: float


def is_plain_bert(model: TextModel) -> bool:
    """Return whether `OnnxBert` implements the architecture of `model`. No weight is read."""
    with suppress(OSError, KeyError, TypeError, SafetensorError):
        config = model.read_config("config.json")
        with safe_open(model.directory / "model.safetensors", "numpy") as file:
            names = file.keys()
            dtypes = {normalize_weight_name(key): file.get_slice(key).get_dtype() for key in names}
        last_layer = config["num_hidden_layers"] - 1
        return (
            config["model_type"] in _MODEL_TYPES
            and config["hidden_act"] == "gelu"
            and config.get("position_embedding_type", "absolute") == "absolute"
            and not (config.get("is_decoder") or config.get("auto_map"))
            and dtypes[f"encoder.layer.{last_layer}.output.dense.weight"] in ("F32", "F16")
            and (model.directory / "tokenizer.json").is_file()
        )
    return False


def load_bert(model: TextModel) -> BertWeights:
    """Load the weights of a model for which `is_plain_bert` is true."""
    config = model.read_config("config.json")
    with safe_open(model.directory / "model.safetensors", "numpy") as file:
        stored_names = {normalize_weight_name(name): name for name in file.keys()}  # noqa: SIM118

        def read_tensor(name: str) -> Floats:
            if name not in stored_names:
                raise ValueError(f"the checkpoint lacks the weight {name}")
            return np.asarray(file.get_tensor(stored_names[name]), np.float32)

        def read_layer_norm(name: str) -> LayerNormWeights:
            return LayerNormWeights(
                read_tensor(f"{name}.LayerNorm.weight"), read_tensor(f"{name}.LayerNorm.bias")
            )

        def read_dense(*names: str) -> DenseWeights:
            return DenseWeights(
                np.concatenate([read_tensor(f"{name}.weight") for name in names]).T,
                np.concatenate([read_tensor(f"{name}.bias") for name in names]),
            )

        layers = tuple(
            LayerWeights(
                read_dense(
                    *(f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))
                ),
                read_dense(f"{layer}.attention.output.dense"),
                read_layer_norm(f"{layer}.attention.output"),
                ((read_dense(f"{layer}.intermediate.dense"), read_dense(f"{layer}.output.dense")),),
                read_layer_norm(f"{layer}.output"),
            )
            for layer in map("encoder.layer.{}".format, range(config["num_hidden_layers"]))
        )
        # RoBERTa numbers positions from pad_token_id + 1.
        first_position = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
        return BertWeights(
            read_tensor("embeddings.word_embeddings.weight"),
            read_tensor("embeddings.position_embeddings.weight")[first_position:]
            + read_tensor("embeddings.token_type_embeddings.weight")[0],
            read_layer_norm("embeddings"),
            layers,
            config["num_attention_heads"],
            config.get("layer_norm_eps", 1e-12),
        )


def normalize_weight_name(name: str) -> str:
    """Strip a task model's prefix from `name`, and replace TensorFlow's gamma and beta."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace(".beta", ".bias")
