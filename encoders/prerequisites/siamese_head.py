"""A Siamese head that decides whether one concept is a prerequisite of another."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from encoders.metrics import find_best_threshold
from encoders.prerequisites.linear_head import compute_linear_logits
from encoders.torch_state import fork_seeded_rng, limit_torch_threads
from kg.pair_splits import Fold
from kg.utils.arrays import Floats, Ints

_HIDDEN_DIM = 64
_EVALUATION_COUNT, _EPOCHS_PER_EVALUATION = 4, 25
_NETWORK_WEIGHTS = (0.0, 0.25, 0.6)
_BATCH_SIZE = 2048


class SiameseHead(nn.Module):
    """One tower encodes both concepts; the layer above has separate weights for each role."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.tower = nn.Sequential(nn.Dropout(0.2), nn.Linear(dim, _HIDDEN_DIM), nn.ReLU())
        self.pair_layers = nn.Sequential(
            nn.Linear(3 * _HIDDEN_DIM, _HIDDEN_DIM), nn.ReLU(), nn.Linear(_HIDDEN_DIM, 1)
        )

    def forward(self, vectors: Tensor, pairs: Tensor) -> Tensor:
        """Return a logit for each (prerequisite, concept) row of `pairs`."""
        concepts, inverse = pairs.unique(return_inverse=True)
        encoded = self.tower(vectors[concepts])
        first, second = (encoded.index_select(0, indices) for indices in inverse.T)
        return self.pair_layers(torch.cat([first, second, first * second], 1))[:, 0]


def score_with_siamese_head(vectors: Floats, fold: Fold, seed: int) -> tuple[Floats, float]:
    """Return the logits of the fold's test pairs, and the decision threshold.

    The network is ensembled with the linear head, because alone it overfits a few hundred pairs.
    The inner splits tune the ensemble weight, the epoch count and the threshold. The head is then
    trained on all of the fold's training pairs.
    """
    from sklearn.metrics import average_precision_score

    linear_validation, linear_test = compute_linear_logits(vectors, fold)
    if not fold.inner:
        return linear_test, 0.0
    centered, labels = vectors - vectors.mean(axis=0), fold.get_validation_labels()
    inputs = torch.as_tensor(centered / max(centered.std(), 1e-12), dtype=torch.float32)
    with fork_seeded_rng(seed), limit_torch_threads(1):
        validation_logits = np.hstack(
            [list(_train_and_score(inputs, *part)) for part in fold.inner]
        )
        ensembles = {
            (evaluation, weight): weight * validation_logits[evaluation]
            + (1 - weight) * linear_validation
            for weight in _NETWORK_WEIGHTS
            for evaluation in range(_EVALUATION_COUNT if weight else 1)
        }
        evaluation, weight = max(
            ensembles, key=lambda key: average_precision_score(labels, ensembles[key])
        )
        network_test = list(_train_and_score(inputs, fold.train, fold.test, evaluation + 1))[-1]
    return weight * network_test + (1 - weight) * linear_test, find_best_threshold(
        labels, ensembles[evaluation, weight]
    )


def _train_and_score(
    inputs: Tensor, train: Ints, test: Ints, evaluation_count: int = _EVALUATION_COUNT
) -> Iterator[Floats]:
    """Train a new head on `train`, and yield the logits of `test` at each evaluation."""
    head = SiameseHead(inputs.shape[1])
    optimizer = torch.optim.AdamW(head.parameters(), lr=3e-3, weight_decay=0.1, fused=True)
    rows, test_pairs = torch.as_tensor(train).long(), torch.as_tensor(test[:, :2]).long()
    for _ in range(evaluation_count):
        head.train()
        for _ in range(_EPOCHS_PER_EVALUATION):
            for batch in rows[torch.randperm(len(rows))].split(_BATCH_SIZE):
                optimizer.zero_grad()
                logits = head(inputs, batch[:, :2])
                binary_cross_entropy_with_logits(logits, batch[:, 2].float()).backward()
                optimizer.step()
        with torch.no_grad():
            scores = head.eval()(inputs, test_pairs).numpy()
        yield scores
