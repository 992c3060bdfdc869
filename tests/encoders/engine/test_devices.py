"""The torch back end matches the CPU kernel. The device "cpu:0" selects it without a GPU."""

import numpy as np
import pytest
import torch

from encoders.engine.config import Comparator, Loss, Operator, TrainerConfig
from encoders.engine.edges import build_ranking_task
from encoders.engine.ranking import compute_filtered_ranks
from encoders.engine.torch.step import TorchStep
from encoders.engine.trainer import Trainer
from encoders.hardware import to_numpy
from encoders.links.config import LINK_MODELS
from kg.errors import TrainingError
from kg.graph_file import load_graph
from pipelines.evaluate.links import evaluate_links
from pipelines.pretrain import pretrain
from tests.encoders.engine.test_engine import create_random_index
from tests.groups import write_groups

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs --gpu and a GPU")
)
SCORERS = [*LINK_MODELS.values(), (Operator.IDENTITY, Comparator.COSINE)]


@pytest.fixture(scope="module")
def grouped_graph(tmp_path_factory):
    return load_graph(write_groups(tmp_path_factory.mktemp("groups")))


def create_trainer(device, operator, comparator):
    rng = np.random.default_rng(0)
    shapes = (30, 16), (6, operator.get_relation_dim(16))
    nodes, relations = (rng.normal(0, 0.4, shape).astype("f") for shape in shapes)
    config = TrainerConfig(
        *(operator, comparator, Loss.SOFTMAX, 0.1, 8, 8),
        bias_rate=0.1,
        cubic_penalty=0.01,
        anchor_negative=True,
        correct_sampling=True,
    )
    return Trainer(
        nodes, relations, create_random_index(rng), config, rng, device, accumulated_count=30
    )


@pytest.mark.parametrize("device", ["cpu:0", CUDA])
@pytest.mark.parametrize(("operator", "comparator"), SCORERS)
@pytest.mark.parametrize("mixed", [False, True])
def test_torch_step_gradients_match_the_kernel(monkeypatch, device, operator, comparator, mixed):
    monkeypatch.setattr("encoders.engine.trainer.has_bfloat16", lambda _: mixed)
    draws = np.random.default_rng(1).integers(2**32, size=(1, 2, 8), dtype=np.uint32)
    gradients = []
    for name in ("cpu", device):
        trainer = create_trainer(name, operator, comparator)
        trainer.step.train(trainer.sample_chunks()[:1], draws)
        gradients.append(to_numpy(trainer.pop_accumulated_gradients()))
    error = np.abs(gradients[1] - gradients[0]).max() / np.abs(gradients[0]).max()
    assert 1e-4 < error < 2e-2 if mixed and comparator != Comparator.DISTANCE else error < 1e-4


@pytest.mark.parametrize(("operator", "comparator"), SCORERS)
def test_torch_step_never_synchronizes_with_the_host(operator, comparator):
    # The meta device holds no values, so any host-device synchronization raises an error.
    host = create_trainer("cpu", operator, comparator)
    step = TorchStep(host.step.parameters, host.step.index, host.step.config, 5, "meta", True)
    chunks = host.sample_chunks()
    assert step.train(chunks, np.zeros((len(chunks), 2, 8), np.uint32)).is_meta


@pytest.mark.parametrize("device", ["cpu:0", CUDA])
def test_sample_draws_is_seeded_and_uniform_on_the_device(device):
    step = create_trainer(device, *SCORERS[0]).step
    first, repeated, reseeded = (
        step.sample_draws(np.random.default_rng(seed), (8000,)) for seed in (0, 0, 1)
    )
    assert first.device == step.parameters.nodes.device
    assert torch.equal(first, repeated) and not torch.equal(first, reseeded)
    np.testing.assert_allclose(np.bincount(to_numpy(first) >> 30), [2000] * 4, rtol=0.1)


@pytest.mark.parametrize("device", ["cpu:0", CUDA])
@pytest.mark.parametrize(("operator", "comparator"), SCORERS)
def test_compute_filtered_ranks_on_the_device_matches_the_kernel(
    monkeypatch, grouped_graph, device, operator, comparator
):
    monkeypatch.setattr("encoders.engine.torch.ranking._CANDIDATE_BLOCK_SIZE", 100)
    rng = np.random.default_rng(0)
    nodes = rng.normal(size=(30, 200)).astype("f")[rng.integers(30, size=240)]  # many ties
    relations = rng.normal(size=(4, operator.get_relation_dim(200)))
    task, edges = build_ranking_task(grouped_graph, grouped_graph.edges), grouped_graph.edges[:300]
    case = nodes, relations.astype("f"), operator, comparator, task, edges
    np.testing.assert_array_equal(
        compute_filtered_ranks(*case, device=device), compute_filtered_ranks(*case)
    )


@pytest.mark.parametrize("device", ["cpu:0", CUDA])
@pytest.mark.parametrize("method", ["complex", "rote"])
def test_pretrain_link_model_on_the_device_matches_cpu_quality(
    monkeypatch, grouped_graph, device, method
):
    monkeypatch.setattr("encoders.engine.trainer.has_bfloat16", lambda _: True)
    monkeypatch.setattr("encoders.links.config._MAX_MULTIPLY_ADDS", 0)  # at most ten epochs
    options = {"text": False, "dim": 16, "negatives": 20, "regularisation": 0.01}
    ranks = [
        evaluate_links(
            grouped_graph,
            pretrain(grouped_graph, method=method, device=name, **options),
            device=name,
        )
        for name in ("cpu", device)
    ]
    on_cpu, on_device = (results[0].metrics["mean_rank"] for results in ranks)
    assert on_device < 1.15 * on_cpu < 30


@pytest.mark.parametrize("device", ["cpu:0", CUDA])
@pytest.mark.parametrize("options", [{}, {"method": "gnn"}, {"end_to_end": True}])
def test_pretrain_moocrep_on_the_device_correlates_with_cpu_updates(
    sample_files, tiny_encoder, device, options
):
    pytest.importorskip("torch_geometric")
    options = options | {"encoder": tiny_encoder, "direction": False, "learning_rate": 0.001}
    initial, on_cpu, on_device = (
        pretrain(sample_files[0], epochs=epochs, device=name, **options).vectors
        for epochs, name in ((0, "cpu"), (2, "cpu"), (2, device))
    )
    assert np.corrcoef((on_cpu - initial).ravel(), (on_device - initial).ravel())[0, 1] > 0.7


def test_pretrain_translates_gpu_out_of_memory_errors(monkeypatch, grouped_graph):
    def raise_out_of_memory(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(TorchStep, "train", raise_out_of_memory)
    with pytest.raises(TrainingError, match="out of memory"):
        pretrain(grouped_graph, text=False, epochs=1, device="cpu:0")
