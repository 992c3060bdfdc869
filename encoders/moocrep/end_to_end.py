"""End-to-end fine-tuning of the text model, as in the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from encoders.moocrep.training import sample_batches
from encoders.text.windows import Windows
from kg.utils.arrays import Ints

if TYPE_CHECKING:  # transformers takes seconds to import
    from encoders.text.transformer import TorchEncoder

_TOKENS_PER_STEP = 8192
LEARNING_RATE = 2e-5  # the paper's 1e-3 causes catastrophic forgetting within a few steps


class TextNetwork:
    """Encodes one batch of nodes per step, with activation checkpointing."""

    def __init__(
        self, transformer: TorchEncoder, texts: list[Windows], learning_rate: float
    ) -> None:
        self.transformer, self.texts = transformer, texts
        self.token_counts = np.array([sum(map(len, windows)) + 2 for windows in texts])
        model = transformer.network
        # Training mode enables activation checkpointing. Dropout stays off, or the vectors that
        # other nodes are compared with would be noisy.
        model.train()
        for module in model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.0
        if model.supports_gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
            model.parameters(), learning_rate, fused=True
        )

    def plan_batches(self, rng: np.random.Generator) -> list[Ints]:
        """Shuffle all nodes into batches with a bounded token count."""
        budget = _TOKENS_PER_STEP * (1 if self.transformer.device == "cpu" else 4)
        return sample_batches(
            self.token_counts, min(budget, max(1, self.token_counts.sum() // 8)), rng
        )

    def __call__(self, nodes: Ints) -> Tensor:
        return self.transformer.embed_windows([self.texts[node] for node in nodes])
