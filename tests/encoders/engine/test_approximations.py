import numba
import numpy as np
import pytest

from encoders.engine.config import Comparator, Loss, Operator, TrainerConfig
from encoders.engine.cpu.sparse import sample_weights
from encoders.engine.torch.step import TorchStep
from encoders.engine.trainer import KernelStep
from tests.encoders.engine.test_engine import (
    MODELS,
    build_index,
    compute_gradients,
    encode_draws,
)

NODE_COUNT = 300


def create_case(operator, comparator, dim, edge_count, **options):
    """Return the arguments of `compute_gradients` for one chunk of `edge_count` edges."""
    rng = np.random.default_rng(dim)
    edges = rng.integers([NODE_COUNT, 20, NODE_COUNT], size=(edge_count, 3))
    edges[0, 1] = 19
    index = build_index(edges, {"a": range(NODE_COUNT)})
    config = TrainerConfig(operator, comparator, Loss.SOFTMAX, 0.1, 30, 41, edge_count, **options)
    if comparator == Comparator.DOT:
        config = config._replace(relation_weight=0.5)
    shapes = (NODE_COUNT, dim), (40, operator.get_relation_dim(dim))
    nodes, relations = (rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes)
    return nodes, relations, index, config, [0, edge_count], rng.integers(2**32, size=(2, 41))


def compute_relative_errors(case):
    """Return the kernel's errors against autograd: in the loss, node and relation gradients."""
    results = (compute_gradients(step_type, *case) for step_type in (KernelStep, TorchStep))
    return [
        np.linalg.norm(actual - expected) / (np.linalg.norm(expected) + 1e-9)
        for actual, expected in zip(*results, strict=True)
    ]


@pytest.mark.parametrize(("operator", "comparator"), MODELS)
@pytest.mark.parametrize(("dim", "edge_count"), [(2, 5), (34, 64), (150, 131)])
def test_quantized_scores_match_autograd(operator, comparator, dim, edge_count):
    case = create_case(operator, comparator, dim, edge_count, quantize_scores=True)
    assert max(compute_relative_errors(case)) < 1e-3


def test_quantized_scores_match_autograd_at_an_odd_dimension():
    case = create_case(Operator.SCALE, Comparator.DOT, 33, 64, quantize_scores=True)
    assert max(compute_relative_errors(case)) < 1e-3


@pytest.mark.parametrize(("operator", "comparator"), MODELS)
@pytest.mark.parametrize(("sample_count", "tolerance"), [(16, 0.2), (10**6, 2e-4)])
def test_sparse_backward_pass_matches_autograd(operator, comparator, sample_count, tolerance):
    options = {"gradient_samples": sample_count, "bias_rate": 1.0, "anchor_negative": True}
    loss_error, *gradient_errors = compute_relative_errors(
        create_case(operator, comparator, 70, 131, **options)
    )
    assert loss_error < 1e-5
    assert max(gradient_errors) < tolerance


@pytest.mark.parametrize("seed", range(5))
def test_quantized_gradient_is_bounded_for_a_negative_close_to_the_query(seed):
    rng = np.random.default_rng(seed)
    nodes = rng.normal(0, 3, (3, 128)).astype(np.float32)
    nodes[2] = nodes[0] + rng.normal(0, 0.005, 128)
    index = build_index([[0, 0, 1]], {"a": range(3)})
    config = TrainerConfig(
        Operator.TRANSLATE, Comparator.DISTANCE, Loss.SOFTMAX, 0.1, 0, 1, quantize_scores=True
    )
    relations, draws = np.zeros((2, 128), np.float32), [encode_draws([2], 3)] * 2
    _, gradients, _ = compute_gradients(KernelStep, nodes, relations, index, config, [0, 1], draws)
    # A distance has a gradient of norm 1, and the negative's weights are 1 and 0.5.
    assert np.linalg.norm(gradients[2]) < 1.6


@numba.njit
def sample_repeatedly(copies, sample_count, temporaries):
    for seed in range(len(copies)):
        sample_weights(copies[seed], copies[seed].shape, sample_count, seed, temporaries)


def test_sample_weights_is_unbiased_and_keeps_large_weights():
    weights = np.random.default_rng(0).dirichlet(np.full(50, 0.3), 11).T.astype(np.float32)
    weights[:, 0], weights[7] = 0, 0
    samples, thresholds = np.tile(weights, (4000, 1, 1)), weights.sum(axis=0) / 8
    sample_repeatedly(samples, 8, np.zeros((2, 11), np.float32))
    np.testing.assert_allclose(samples.mean(axis=0), weights, atol=1e-3)
    assert np.count_nonzero(samples, axis=1).max() <= 8
    assert (np.abs(samples.sum(axis=1) - weights.sum(axis=0)) <= thresholds).all()
    is_exact = (weights > thresholds) | (weights == 0)
    assert (samples[:, is_exact] == weights[is_exact]).all()
