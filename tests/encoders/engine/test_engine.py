import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from encoders.engine.config import BIAS, Comparator, Loss, Operator, TrainerConfig
from encoders.engine.cpu.workspace import Parameters
from encoders.engine.edges import (
    build_relation_directions,
    index_edges,
    infer_candidate_ranges,
    shuffle_into_chunks,
)
from encoders.engine.torch.step import TorchStep
from encoders.engine.trainer import KernelStep, Trainer
from kg.errors import TrainingError

TYPES = {"a": range(12), "b": range(12, 30)}
MODELS = [
    (Operator.IDENTITY, Comparator.COSINE),
    (Operator.TRANSLATE, Comparator.DISTANCE),
    (Operator.SCALE, Comparator.DOT),
    (Operator.MULTIPLY_COMPLEX, Comparator.DOT),
    (Operator.ROTATE, Comparator.DISTANCE),
    (Operator.ROTATE_TRANSLATE, Comparator.DISTANCE),
]
OBJECTIVE = *MODELS[0], Loss.RANKING, 0.1


def build_index(edges, types=TYPES, reciprocal=True):
    edges = np.array(edges, np.int32)
    count, nodes = edges[:, 1].max() + 1, sum(map(len, types.values()))
    candidates = infer_candidate_ranges(types, edges, count)
    return index_edges(edges, candidates, build_relation_directions(count, reciprocal), nodes)


def create_random_index(rng, count=90):
    """Relations 0 and 1 go from a to b, and 2 from b to b."""
    relations = np.arange(count) % 3
    heads = np.where(relations < 2, rng.integers(0, 12, count), rng.integers(12, 30, count))
    return build_index(np.column_stack([heads, relations, rng.integers(12, 30, count)]))


def compute_gradients(step_type, nodes, relations, index, config, chunk, draws):
    """Return one chunk's loss and gradients. A huge accumulator reduces Adagrad to SGD."""
    states = [np.full((len(rows), 3), 1e12, np.float32) for rows in (nodes, relations)]
    biases = states[0][:, BIAS] = np.sin(np.arange(len(nodes)), dtype="f") * config.bias_rate
    parameters = Parameters(nodes.copy(), states[0], relations.copy(), states[1])
    config = config._replace(learning_rate=1e6, bias_rate=1e6 * config.bias_rate)
    device = ["cpu"] if step_type is TorchStep else []
    step = step_type(parameters, index, config, len(nodes), *device)
    loss = float(step.train(np.array([chunk]), np.array([draws], np.uint32)))
    other_gradients = np.append(
        relations - parameters.relations, biases - parameters.node_state[:, BIAS]
    )
    return loss, np.asarray(step.pop_accumulated_gradients()), other_gradients


def encode_draws(positions, pool_size):
    return [int((position + 0.5) / pool_size * 2**32) for position in positions]


@pytest.mark.parametrize(
    ("trait", "expected"),
    [
        ("has_parameters", "TRANSLATE SCALE MULTIPLY_COMPLEX ROTATE ROTATE_TRANSLATE"),
        ("is_complex", "MULTIPLY_COMPLEX ROTATE ROTATE_TRANSLATE"),
        ("is_rotation", "ROTATE ROTATE_TRANSLATE"),
        ("has_translation", "TRANSLATE ROTATE_TRANSLATE"),
        ("regularizes_relations", "TRANSLATE SCALE MULTIPLY_COMPLEX"),
    ],
)
def test_operator_traits_select_the_expected_members(trait, expected):
    assert {operator.name for operator in Operator if getattr(operator, trait)} == set(
        expected.split()
    )


@pytest.mark.parametrize(("operator", "comparator"), MODELS)
@pytest.mark.parametrize("loss", Loss)
@pytest.mark.parametrize(
    ("dim", "base_config"),
    [
        (6, TrainerConfig(*OBJECTIVE, in_batch=5, uniform=4)),
        (8, TrainerConfig(*OBJECTIVE, in_batch=9, uniform=9, bias_rate=1.0, anchor_negative=True)),
        (70, TrainerConfig(*OBJECTIVE, 0, 7, exclude_true=False, cubic_penalty=0.05)),
        (150, TrainerConfig(*OBJECTIVE, 64, 140, anchor_negative=True, correct_sampling=True)),
    ],
)
def test_kernel_step_matches_autograd(operator, comparator, loss, dim, base_config):
    rng = np.random.default_rng(dim)
    index = create_random_index(rng)
    config = base_config._replace(
        operator=operator, comparator=comparator, loss=loss, margin=0.3 + dim // 50
    )
    shapes = (30, dim), (6, operator.get_relation_dim(dim))
    nodes, relations = (rng.normal(0, 0.4, shape).astype(np.float32) for shape in shapes)
    for chunk in shuffle_into_chunks(index, config.chunk, rng):
        case = (
            nodes,
            relations,
            index,
            config,
            chunk,
            rng.integers(2**32, size=(2, config.uniform)),
        )
        kernel_results, torch_results = (
            compute_gradients(KernelStep, *case),
            compute_gradients(TorchStep, *case),
        )
        assert np.abs(torch_results[1]).max() > 0.01
        for actual, expected in zip(kernel_results, torch_results, strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize("step_type", [KernelStep, TorchStep])
def test_step_computes_the_known_triplet_loss(step_type):
    # The edge is 0 -> 1, at a right angle. Node 2 lies between them.
    nodes = np.array([[2, 0], [0, 3], [1, 1]], np.float32)
    index = build_index([[0, 0, 1]], {"a": range(3)})
    config = TrainerConfig(
        Operator.IDENTITY, Comparator.COSINE, Loss.RANKING, 0.1, 0, 1, margin=0.2
    )
    draws = [encode_draws([2], 3)] * 2
    loss, _, _ = compute_gradients(
        step_type, nodes, np.zeros((2, 2), np.float32), index, config, [0, 1], draws
    )
    assert loss == pytest.approx(2 * (0.2 - 0 + math.sqrt(0.5)))


@pytest.mark.parametrize("step_type", [KernelStep, TorchStep])
def test_step_computes_the_known_translation_softmax_loss(step_type):
    nodes = np.array([[0, 0], [3, 1], [4, 5]], np.float32)
    relations = np.array([[3, 0], [-3, 1]], np.float32)
    index = build_index([[0, 0, 1]], {"a": range(3)})
    config = TrainerConfig(Operator.TRANSLATE, Comparator.DISTANCE, Loss.SOFTMAX, 0.1, 0, 1)
    draws = [encode_draws([2], 3)] * 2
    loss, _, _ = compute_gradients(step_type, nodes, relations, index, config, [0, 1], draws)
    # Forwards the query is (3, 0): 1 from the tail, and 26 ** .5 from node 2 at (4, 5).
    # Backwards it is (0, 2): 2 from the head, and 5 from node 2.
    assert loss == pytest.approx(
        math.log1p(math.exp(1 - 26**0.5)) + math.log1p(math.exp(2 - 5)), 1e-4
    )


def test_apply_adagrad_matches_across_back_ends():
    rng = np.random.default_rng(0)
    index = build_index([[0, 0, 12], [1, 0, 13]])
    config = TrainerConfig(Operator.TRANSLATE, Comparator.DISTANCE, Loss.SOFTMAX, 0.1, 2, 1)
    nodes, relations = (rng.normal(size=(rows, 8)).astype(np.float32) for rows in (30, 2))
    draws = np.array([[encode_draws([5], 12), encode_draws([5], 18)]], np.uint32)
    results = []
    for step_type, device in ((KernelStep, []), (TorchStep, ["cpu"])):
        state = Parameters(
            nodes.copy(), np.zeros((30, 3), "f"), relations.copy(), np.zeros((2, 3), "f")
        )
        step = step_type(state, index, config, 0, *device)
        step.train(np.array([[0, 2]]), draws)
        step_sizes = np.sqrt(np.square(state.nodes - nodes).mean(axis=1))
        np.testing.assert_allclose(
            step_sizes, 0.1 * np.isin(range(30), [0, 1, 5, 12, 13, 17]), atol=1e-4
        )
        step.train(np.array([[0, 2]]), draws)
        results.append(np.concatenate([state.nodes, state.relations]))
    np.testing.assert_allclose(*results, atol=1e-5)


@given(st.integers(0, 10**6))
def test_kernel_step_samples_negatives_of_the_right_type_and_excludes_true_targets(seed):
    rng = np.random.default_rng(seed)
    index = create_random_index(rng)
    true_edges = set(map(tuple, index.edges.tolist()))
    edge_index = int(rng.integers(len(index.edges)))
    head, relation, tail = index.edges[edge_index].tolist()
    # With this margin every usable negative gets a gradient, and the draws cover each pool.
    config = TrainerConfig(
        Operator.IDENTITY, Comparator.COSINE, Loss.RANKING, 0.1, 0, 36, margin=9.0
    )
    nodes = rng.normal(size=(30, 8)).astype(np.float32)
    draws = [encode_draws(range(36), 36)] * 2
    _, node_gradients, _ = compute_gradients(
        KernelStep, nodes, np.zeros((6, 8), "f"), index, config, [edge_index, edge_index + 1], draws
    )
    expected = {node for node in TYPES["b"] if (head, relation, node) not in true_edges}
    expected |= {
        node for node in TYPES["ab"[relation // 2]] if (node, relation, tail) not in true_edges
    }
    assert set(np.flatnonzero(node_gradients.any(axis=1))) - {head, tail} == expected - {head, tail}


def test_kernel_step_excludes_the_true_targets_of_a_hub():
    index = build_index(
        [[0, 0, tail] for tail in range(1, 200)], {"hub": range(1), "b": range(1, 201)}
    )
    config = TrainerConfig(
        Operator.IDENTITY, Comparator.COSINE, Loss.RANKING, 0.1, 0, 2, margin=9.0
    )
    nodes = np.random.default_rng(0).normal(size=(201, 4)).astype(np.float32)
    draws = [encode_draws([50, 199], 200)] * 2
    _, node_gradients, _ = compute_gradients(
        KernelStep, nodes, np.zeros((2, 4), "f"), index, config, [0, 1], draws
    )
    assert np.flatnonzero(node_gradients.any(axis=1)).tolist() == [0, 1, 200]


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_shuffle_into_chunks_covers_each_edge_once_in_homogeneous_chunks(seed, size):
    rng = np.random.default_rng(seed)
    index = create_random_index(rng)
    original_edges = index.edges.tolist()
    chunks = [index.edges[start:stop] for start, stop in shuffle_into_chunks(index, size, rng)]
    assert index.edges.tolist() != original_edges
    assert sorted(np.concatenate(chunks).tolist()) == sorted(original_edges)
    assert all(len(chunk) <= size and len(set(chunk[:, 1] == 2)) == 1 for chunk in chunks)


@pytest.mark.parametrize("loss", Loss)
def test_train_round_raises_on_nan(loss):
    rng = np.random.default_rng(0)
    nodes = rng.normal(size=(30, 8)).astype(np.float32)
    nodes[15, 3] = np.nan
    config = TrainerConfig(Operator.IDENTITY, Comparator.COSINE, loss, 0.1, 5, 5, margin=0.1)
    trainer = Trainer(nodes, np.zeros((6, 8), "f"), create_random_index(rng), config, rng)
    with pytest.raises(TrainingError, match="NaN"):
        trainer.train_round(trainer.sample_chunks())


@given(st.integers(0, 10**6))
def test_shuffle_into_chunks_samples_edges_by_node_probability(seed):
    rng = np.random.default_rng(seed)
    index, nodes = create_random_index(rng), rng.integers(30, size=3)
    expected = [edge for edge in index.edges.tolist() if edge[0] in nodes or edge[2] in nodes]
    chunks = shuffle_into_chunks(
        index, 4, rng, np.isin(np.arange(len(index.endpoint_frequencies[0])), nodes)
    )
    assert sorted(
        edge for start, stop in chunks for edge in index.edges[start:stop].tolist()
    ) == sorted(expected)
