"""AFs+MFs: BERT vectors of two articles through an LSTM each, beside 14 manual features."""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from encoders.prerequisites.manual_features import FEATURES, GROUPS, Group, ManualFeatures
from encoders.text.encoder import TextEncoder
from encoders.text.models import select_default_text_model
from encoders.text.windows import TokenBudget
from encoders.torch_state import fork_seeded_rng, limit_torch_threads
from kg.graph import CONCEPT, Graph
from kg.pair_splits import Fold
from kg.utils.arrays import Floats, Ints, normalize_rows
from kg.utils.progress import Progress, ignore_progress

_HIDDEN_DIM, _DROPOUT, _EPOCHS, _LEARNING_RATE = 32, 0.2, 50, 0.01
_BATCH_SIZE, _WEIGHT_DECAY = 32, 1e-4  # unstated in the paper, which used Keras (default batch: 32)
_WORD_PATTERN = r"\s*(?:\p{Han}|[^\s\p{Han}]+)"
_TOKEN_BUDGET = TokenBudget(1, 498, spread=False)  # 500 tokens with [CLS] and [SEP]


class AfsMfs:
    """Trains on a fold's training pairs and scores its test pairs.

    The first `k` words of each article are encoded. `automatic=False` uses only the manual features
    (MFs), and `groups=()` only the automatic features (AFs).
    """

    def __init__(
        self,
        graph: Graph,
        encoder: str | None = None,
        progress: Progress = ignore_progress,
        *,
        k: int = 400,
        automatic: bool = True,
        groups: Collection[Group] = GROUPS,
    ) -> None:
        self._manual_features = ManualFeatures(graph, groups)
        self._vectors: Tensor | None = None
        if automatic:
            vectors, encoder = encode_articles(graph, encoder, k, progress)
            # BERT's vectors are anisotropic: their common mean dominates the norm.
            self._vectors = torch.as_tensor(normalize_rows(vectors - vectors.mean(axis=0)))
        self.protocol: dict[str, Any] = {
            "encoder": encoder if automatic else None,
            "k": k if automatic else None,
            "absent_features": self._manual_features.absent_features,
            "reduced": bool(self._manual_features.absent_features) or not automatic,
        }

    def __call__(self, fold: Fold, seed: int) -> tuple[Floats, float]:
        """Return a logit for each test pair, and the decision threshold 0 (probability 0.5)."""
        with fork_seeded_rng(seed), limit_torch_threads(1):
            return self._fit_and_score(fold.train, fold.test), 0.0

    def _fit_and_score(self, train: Ints, test: Ints) -> Floats:
        """Train a new network on `train`, and return the logits of `test`."""
        train_features, test_features = (
            torch.as_tensor(part).float()
            for part in self._manual_features.compute_scaled_features(train, test)
        )
        rows = torch.as_tensor(train).long()
        network = AfsMfsNetwork(self._vectors)
        optimizer = torch.optim.Adam(
            network.parameters(), lr=_LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
        )
        for _ in range(_EPOCHS):
            for batch in torch.randperm(len(rows)).split(_BATCH_SIZE):
                optimizer.zero_grad()
                logits = network(rows[batch, :2], train_features[batch])
                binary_cross_entropy_with_logits(logits, rows[batch, 2].float()).backward()
                optimizer.step()
        with torch.no_grad():
            scores: Floats = network.eval()(
                torch.as_tensor(test[:, :2]).long(), test_features
            ).numpy()
        return scores


class AfsMfsNetwork(nn.Module):
    """An LSTM for each concept of a pair, and an output layer over 32 + 32 + 14 values."""

    def __init__(self, vectors: Tensor | None) -> None:
        super().__init__()
        self.vectors = vectors
        branches = [] if vectors is None else [OneStepLstm(vectors.shape[1]) for _ in "AB"]
        self.lstms = nn.ModuleList(branches)
        self.dropout = nn.Dropout(_DROPOUT)
        self.output_layer = nn.Linear(len(branches) * _HIDDEN_DIM + len(FEATURES), 1)

    def forward(self, pairs: Tensor, manual_features: Tensor) -> Tensor:
        """Return a logit for each (prerequisite, concept) row of `pairs`."""
        states = []
        if self.vectors is not None:
            branches = zip(self.lstms, self.vectors[pairs.T], strict=True)
            states = [self.dropout(lstm(vectors)) for lstm, vectors in branches]
        logits: Tensor = self.output_layer(torch.cat([*states, manual_features], 1))
        return logits[:, 0]


class OneStepLstm(nn.Module):
    """An LSTM over a sequence of length 1.

    The initial state is zero, so the forget gate and the recurrent weights have no effect.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gates = nn.Linear(dim, 3 * _HIDDEN_DIM)

    def forward(self, vectors: Tensor) -> Tensor:
        """Return the hidden state after one step."""
        input_gate, cell_gate, output_gate = self.gates(vectors).chunk(3, dim=1)
        return torch.sigmoid(output_gate) * torch.tanh(
            torch.sigmoid(input_gate) * torch.tanh(cell_gate)
        )


def encode_articles(
    graph: Graph, encoder: str | None, k: int, progress: Progress = ignore_progress
) -> tuple[Floats, str]:
    """Encode the first `k` words of each concept; return the vectors and the encoder's name."""
    articles = graph.get_documents(CONCEPT)
    name = encoder or select_default_text_model(articles, as_in_paper=True)
    model = TextEncoder(name, pooling="penultimate")
    openings = truncate_to_words(articles, k)
    return model.encode(openings, _TOKEN_BUDGET, progress, "Reading articles"), name


def truncate_to_words(texts: Sequence[str], k: int) -> list[str]:
    """Truncate each text to `k` words. A Chinese character counts as a word."""
    words = pl.Series(texts, dtype=pl.String).str.extract_all(_WORD_PATTERN)
    return words.list.head(k).list.join("").to_list()
