"""Merging of the updates that ranks have made to their replicas of the vectors.

A row with few edges gets uncorrelated updates from the ranks, which one process would have applied
in sequence: they should be summed. A row with many edges moves to the same optimum on every rank,
so the sum would overshoot: they should be averaged. Scaling the sum by Σ|delta|² / |Σ delta|² does
both, as that is 1 for orthogonal updates and 1 / world size for equal ones.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from encoders import distributed
from encoders.engine.config import BIAS, BIAS_ACCUMULATOR


@contextmanager
def synchronize_updates(vectors: Any, state: Any, rescale: bool = True) -> Iterator[None]:
    """Merge all ranks' in-place updates to `vectors` and `state` when the block exits.

    Both are arrays or tensors. Without `rescale`, the updates are summed.
    """
    vectors, state = torch.as_tensor(vectors), torch.as_tensor(state)[:, : BIAS_ACCUMULATOR + 1]
    initial_vectors, initial_state = vectors.clone(), state.clone()
    yield
    deltas = vectors.sub_(initial_vectors)
    statistics = torch.column_stack([state - initial_state, _compute_squared_norms(deltas)])
    distributed.all_reduce_sum(deltas)
    distributed.all_reduce_sum(statistics)
    if rescale:
        scale = (statistics[:, -1] / _compute_squared_norms(deltas).clamp_min(1e-30)).clamp_max(1)
        deltas.mul_(scale[:, None])
        statistics[:, BIAS] *= scale  # the Adagrad accumulators are summed unscaled
    deltas.add_(initial_vectors)
    state.copy_(initial_state + statistics[:, :-1])


def _compute_squared_norms(rows: torch.Tensor) -> torch.Tensor:
    return torch.linalg.vector_norm(rows, dim=1).square()
