"""The modules that follow pooling in a sentence-transformers model."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from encoders.text.sentence_config import Module, read_json
from kg.utils.arrays import Floats


class Head(nn.Module):
    """Dense, LayerNorm and Normalize modules with frozen weights."""

    def __init__(self, modules: Sequence[Module], input_dim: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*map(_load_module, modules)).eval().requires_grad_(False)
        self(torch.zeros(1, input_dim))  # a dimension mismatch fails while the model is loaded

    def forward(self, pooled: Tensor) -> Tensor:
        """Return the embedding of each row of `pooled`."""
        embeddings: Tensor = self.layers(pooled)
        return embeddings

    def transform_array(self, pooled: Floats) -> Floats:
        """Return the embedding of one pooled vector."""
        return self.forward(torch.from_numpy(pooled)[None])[0].numpy()


class _Dense(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        input_dim, output_dim = config["in_features"], config["out_features"]
        self.linear = nn.Linear(input_dim, output_dim, bias=config.get("bias", True))
        self.activation_function = _create_activation(
            config.get("activation_function", "torch.nn.Tanh")
        )
        self.residual: nn.Module | None = None
        if config.get("use_residual"):
            is_square = input_dim == output_dim
            self.residual = nn.Identity() if is_square else nn.Linear(input_dim, output_dim, False)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.activation_function(self.linear(inputs))
        return outputs if self.residual is None else outputs + self.residual(inputs)


class _Normalize(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.normalize(inputs)


def _load_module(module: Module) -> nn.Module:
    if module.class_name == "Normalize":
        return _Normalize()
    config = read_json(module.directory / "config.json")
    with torch.device("meta"):  # random initialisation would advance the global generator
        layer = (
            _Dense(config)
            if module.class_name == "Dense"
            else nn.Sequential(OrderedDict(norm=nn.LayerNorm(config["dimension"])))
        )
    layer.load_state_dict(load_file(module.directory / "model.safetensors"), assign=True)
    return layer.float()


def _create_activation(class_path: str) -> nn.Module:
    """Return an activation of torch.nn. Nothing that the model's files name is imported."""
    name = class_path.rpartition(".")[2]
    is_supported = name == "Identity" or name in nn.modules.activation.__all__
    if not class_path.startswith("torch.nn.") or not is_supported:
        raise ValueError(f"activation_function {class_path!r} is not supported")
    activation: nn.Module = getattr(nn, name)()
    return activation
