"""The edge trainer, on CPU threads or a GPU, and across ranks."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from encoders import distributed
from encoders.checkpoint import CheckpointState
from encoders.distributed import get_thread_count
from encoders.engine.config import ACCUMULATOR, BIAS, Comparator, TrainerConfig
from encoders.engine.cpu.kernel import train_chunks
from encoders.engine.cpu.memory import CACHE_LINE_FLOATS, allocate_aligned_zeros
from encoders.engine.cpu.staleness import plan_thread_stages
from encoders.engine.cpu.workspace import Parameters, allocate_workspace
from encoders.engine.edges import EdgeIndex, WeightedEdgeSampler, shuffle_into_chunks
from encoders.hardware import copy_into, get_requested_device, has_bfloat16, select_engine_device
from kg.errors import TrainingError
from kg.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from encoders.engine.torch.step import TorchStep

_MULTIPLY_ADDS_PER_ROUND = 2e10  # about a second, for progress updates and Ctrl-C
_MIN_EDGES_PER_MERGED_ROW = 2  # with fewer per round, merging takes longer than training
# Per epoch and thread. Up to this, the CPU kernel is faster than a GPU, whose steps have a fixed
# latency: it is ComplEx on FB15k-237 at dimension 128, on 16 cores against an H100.
_MAX_CPU_MULTIPLY_ADDS = 4e9


def select_training_device(name: str, config: TrainerConfig, edge_count: int, dim: int) -> str:
    """Resolve the device `name` for a `Trainer`. For a small job, ``auto`` is the CPU."""
    multiply_adds = _estimate_multiply_adds(config, edge_count, dim)
    is_small = multiply_adds <= _MAX_CPU_MULTIPLY_ADDS * get_thread_count()
    # Ranks must select the same device type, and their thread counts can differ.
    if get_requested_device(name) == "auto" and is_small and distributed.get_world_size() == 1:
        return "cpu"
    return select_engine_device(name)


def _estimate_multiply_adds(config: TrainerConfig, edge_count: int, dim: int) -> int:
    """Estimate the cost of one epoch."""
    return 6 * edge_count * (config.uniform + config.in_batch + 50) * dim


class KernelStep:
    """The CPU back end: shards the chunks across threads that run the fused kernel."""

    def __init__(
        self,
        parameters: Parameters,
        index: EdgeIndex,
        config: TrainerConfig,
        accumulated_count: int,
    ) -> None:
        self.parameters, self.index, self.config = parameters, index, config
        self._workspaces = [
            allocate_workspace(parameters, config, accumulated_count)
            for _ in range(get_thread_count())
        ]
        self._executor = ThreadPoolExecutor(len(self._workspaces))
        self._trained_chunk_count = 0

    def sample_draws(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Ints:
        """Sample the random uint32 values that select uniform negatives."""
        return rng.integers(2**32, size=shape, dtype=np.uint32)

    def train(self, chunks: Ints, draws: Ints) -> float:
        """Train on the chunks and return their summed loss."""
        train_shard, loss = partial(train_chunks, self.parameters, self.index, self.config), 0.0
        for stage in plan_thread_stages(
            self.config, len(self._workspaces), self._trained_chunk_count, len(chunks)
        ):
            shards = (
                np.array_split(array[stage.chunks], stage.thread_count) for array in (chunks, draws)
            )
            steps = repeat(stage.chunks_per_step)
            loss += sum(self._executor.map(train_shard, self._workspaces, *shards, steps))
        self._trained_chunk_count += len(chunks)
        return loss

    def pop_accumulated_gradients(self) -> Floats:
        """Return and reset the accumulated gradients of the last nodes."""
        gradients = np.sum(
            [workspace.accumulated_gradients for workspace in self._workspaces], axis=0
        )
        for workspace in self._workspaces:
            workspace.accumulated_gradients.fill(0)
        return gradients


class Trainer:
    """Trains node and relation vectors on edges; on the CPU, in place.

    It is fastest on vectors from `allocate_aligned_zeros`.

    The last `accumulated_count` nodes are not updated. Their gradients are accumulated for the
    model that computes their vectors. A `sampler` replaces the index's edges in every epoch.

    Ranks must make the same calls, from the same vectors and RNG state. Each trains on its shard of
    a round's chunks, and all hold the merged vectors afterwards.
    """

    def __init__(
        self,
        nodes: Floats,
        relations: Floats,
        index: EdgeIndex,
        config: TrainerConfig,
        rng: np.random.Generator,
        device: str = "cpu",
        accumulated_count: int = 0,
        sampler: WeightedEdgeSampler | None = None,
    ) -> None:
        # In a small matrix, state rows are padded to a cache line to avoid false sharing.
        node_state, relation_state = (
            allocate_aligned_zeros(len(rows), CACHE_LINE_FLOATS if len(rows) < 2**17 else 4)
            for rows in (nodes, relations)
        )
        node_state[:, ACCUMULATOR] = config.damping / nodes.shape[1]
        parameters = Parameters(nodes, node_state, relations, relation_state)
        self.step: KernelStep | TorchStep
        if device == "cpu":
            self.step = KernelStep(parameters, index, config, accumulated_count)
        else:
            from encoders.engine.torch.step import TorchStep

            self.step = TorchStep(
                parameters, index, config, accumulated_count, device, has_bfloat16(device)
            )
        self._rng, self._trainable_count = rng, len(nodes) - accumulated_count
        self._sampler = sampler
        self._total_thread_count = distributed.all_reduce_scalar(get_thread_count())

    def sample_chunks(self, node_probabilities: Floats | None = None) -> Ints:
        """Shuffle the edges into chunks. See `shuffle_into_chunks` for `node_probabilities`."""
        if self._sampler:
            self.step.index.edges[:] = self._sampler.sample_edges(self._rng)
        return shuffle_into_chunks(
            self.step.index, self.step.config.chunk, self._rng, node_probabilities
        )

    def plan_rounds(self, min_rounds: int = 1) -> list[Ints]:
        """Sample the chunks of one epoch, and split them into rounds."""
        config, edge_count = self.step.config, len(self.step.index.edges)
        node_count, dim = self.step.parameters.nodes.shape
        multiply_adds = _estimate_multiply_adds(config, edge_count, dim)
        round_count = round(multiply_adds / _MULTIPLY_ADDS_PER_ROUND / self._total_thread_count)
        if distributed.get_world_size() > 1:
            round_count = min(round_count, edge_count // (_MIN_EDGES_PER_MERGED_ROW * node_count))
        return np.array_split(self.sample_chunks(), max(min_rounds, round_count))

    def train_round(self, chunks: Ints) -> float:
        """Train on one round's chunks and return their summed loss."""
        if not len(chunks):
            return 0.0
        draws: Any = self.step.sample_draws(self._rng, (len(chunks), 2, self.step.config.uniform))
        shard = distributed.get_shard_slice(len(chunks))
        with self._synchronize_ranks():
            loss = (
                float(self.step.train(chunks[shard], draws[shard])) if len(chunks[shard]) else 0.0
            )
        loss = distributed.all_reduce_scalar(loss)
        if not np.isfinite(loss + float(self.step.parameters.node_state[:, ACCUMULATOR].max())):
            raise TrainingError(
                "Training diverged: a NaN or an infinity appeared. No table was written. "
                f"Try a learning rate below {self.step.config.learning_rate:g} or another encoder."
            )
        return loss

    def pop_accumulated_gradients(self) -> Any:
        """Return and reset the accumulated gradients of the last nodes, summed over all ranks."""
        gradients = self.step.pop_accumulated_gradients()
        distributed.all_reduce_sum(gradients)
        return gradients

    def get_parameters(self) -> tuple[Any, Any, Any]:
        """Return views of the node vectors, relation vectors and biases: arrays, or GPU tensors."""
        nodes, state, relations, _ = self.step.parameters
        return nodes, relations, state[:, BIAS]

    def load_optimizer_state(self, arrays: list[Floats]) -> None:
        """Overwrite the node state, which includes the biases, and the relation state."""
        _, node_state, _, relation_state = self.step.parameters
        copy_into([node_state, relation_state], arrays)

    def state_dict(self) -> CheckpointState:
        """Return all mutable state. It includes the edges, as each shuffle permutes the last."""
        arrays = [*self.step.parameters, self.step.index.edges]
        return {"arrays": arrays, "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: CheckpointState) -> None:
        """Restore a result of `state_dict`."""
        copy_into([*self.step.parameters, self.step.index.edges], state["arrays"])
        self._rng.bit_generator.state = state["rng"]

    @contextmanager
    def _synchronize_ranks(self) -> Iterator[None]:
        if distributed.get_world_size() == 1:
            yield
            return
        from encoders.engine.synchronization import synchronize_updates  # imports torch

        nodes, node_state, relations, relation_state = self.step.parameters
        trainable = slice(self._trainable_count)
        # MOOCRep's steps are too small to converge within a round, so correlated ones are summed.
        rescale = self.step.config.comparator != Comparator.COSINE
        with (
            synchronize_updates(nodes[trainable], node_state[trainable], rescale),
            synchronize_updates(relations, relation_state, rescale),
        ):
            yield
