import math

import numpy as np
import pytest

from encoders.engine.config import Comparator, Loss, Operator, TrainerConfig
from encoders.engine.edges import shuffle_into_chunks
from encoders.engine.torch.step import TorchStep
from encoders.engine.trainer import KernelStep
from tests.encoders.engine.test_engine import build_index, compute_gradients, create_random_index


@pytest.mark.parametrize("operator", [Operator.SCALE, Operator.MULTIPLY_COMPLEX])
@pytest.mark.parametrize(("dim", "candidate_count"), [(6, 1), (20, 4), (150, 128)])
def test_relation_loss_of_the_kernel_matches_autograd(operator, dim, candidate_count):
    rng = np.random.default_rng(dim)
    index = create_random_index(rng)
    config = TrainerConfig(operator, Comparator.DOT, Loss.SOFTMAX, 0.1, 5, 4)._replace(
        relation_weight=2.5, relation_negatives=candidate_count
    )
    nodes, relations = (rng.normal(0, 0.4, (rows, dim)).astype(np.float32) for rows in (30, 6))
    for chunk in shuffle_into_chunks(index, config.chunk, rng):
        case = nodes, relations, index, config, chunk, rng.integers(2**32, size=(2, 4))
        results = (compute_gradients(step_type, *case) for step_type in (KernelStep, TorchStep))
        for actual, expected in zip(*results, strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("step_type", [KernelStep, TorchStep])
def test_step_computes_the_known_relation_loss(step_type):
    # The head is 1 and the tail is i. The relation is i, and its inverse is 2.
    nodes, relations = np.eye(2, dtype="f"), np.array([[0, 1], [2, 0]], "f")
    index = build_index([[0, 0, 1]], {"a": range(2)})
    config = TrainerConfig(
        Operator.MULTIPLY_COMPLEX, Comparator.DOT, Loss.SOFTMAX, 0.1, 0, 1, relation_weight=3.0
    )
    loss, _, _ = compute_gradients(step_type, nodes, relations, index, config, [0, 1], [[0], [0]])
    # No node can be a negative. From the head, the relation scores 1 and its inverse 0. From the
    # tail, the inverse scores 0 and the relation -1.
    assert loss == pytest.approx(3 * 2 * math.log1p(math.exp(-1)), 1e-4)
