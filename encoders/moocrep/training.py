"""MOOCRep's training loop.

In each round, the engine trains on some edges. It updates the free vectors, and accumulates
gradients for those that a network computes: always the courses', and with a `NodeNetwork` also the
concepts' and lectures'. Autograd then backpropagates those gradients and the complexity loss.

The edges, and the nodes that a `NodeNetwork` computes, are sharded across ranks. All other work is
replicated.
"""

from contextlib import nullcontext
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from encoders import distributed
from encoders.checkpoint import Checkpoint, CheckpointState
from encoders.engine.cpu.memory import allocate_aligned_zeros
from encoders.engine.epochs import run_epochs
from encoders.engine.torch.step import apply_adagrad
from encoders.engine.trainer import Trainer
from encoders.hardware import copy_into, to_numpy
from encoders.moocrep.config import MoocrepConfig
from encoders.moocrep.course_encoder import CourseEncoder, split_into_segments
from encoders.moocrep.edges import build_undirected_index, select_training_edges
from encoders.torch_state import (
    fork_seeded_rng,
    get_optimizer_state,
    limit_torch_threads,
    list_parameters,
    load_optimizer_state,
)
from kg.graph import COURSE, CourseGraph
from kg.utils.arrays import Floats, Ints, normalize_rows, standardize_values
from kg.utils.progress import Progress, ignore_progress

_MIN_ROUNDS_PER_EPOCH = 4
_LECTURES_PER_STEP = 2048
_CONCEPTS_PER_STEP = 8192


class NodeNetwork(Protocol):
    """A model that computes the vectors of concepts and lectures."""

    optimizer: torch.optim.Optimizer

    def plan_batches(self, rng: np.random.Generator) -> list[Ints]:
        """Return the nodes of each step of an epoch."""

    def __call__(self, nodes: Ints) -> Tensor:
        """Compute the vectors of `nodes`."""


def sample_batches(sizes: Ints, budget: int, rng: np.random.Generator) -> list[Ints]:
    """Shuffle the item indices into batches whose `sizes` sum to about `budget`."""
    order = rng.permutation(len(sizes))
    return np.split(order, np.flatnonzero(np.diff(np.cumsum(sizes[order]) // budget)) + 1)


def train_moocrep(
    graph: CourseGraph,
    initial_vectors: Floats,
    config: MoocrepConfig,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = ignore_progress,
    network: NodeNetwork | None = None,
    checkpoint: Checkpoint | None = None,
) -> Floats:
    """Train from `initial_vectors`, one per node, and return unit vectors."""
    with fork_seeded_rng(seed), nullcontext() if network else limit_torch_threads(1):
        loop = _MoocrepLoop(
            graph, initial_vectors, config, np.random.default_rng(seed), device, network
        )
        loop.refresh_courses()
        run_epochs(loop, config.epochs, progress, checkpoint, stage="moocrep")
        if network and config.epochs:
            loop.refresh_network(network)
        loop.refresh_courses()
    return normalize_rows(to_numpy(loop.nodes))


class _MoocrepLoop:
    """MOOCRep's `TrainingLoop`. It updates the engine's vectors in place."""

    def __init__(
        self,
        graph: CourseGraph,
        initial_vectors: Floats,
        config: MoocrepConfig,
        rng: np.random.Generator,
        device: str,
        network: NodeNetwork | None,
    ) -> None:
        self.graph, self.config, self.rng, self.network = graph, config, rng, network
        nodes, dim = allocate_aligned_zeros(*initial_vectors.shape), initial_vectors.shape[1]
        nodes[:] = normalize_rows(initial_vectors)
        edges = select_training_edges(graph, config)[: None if config.graph_loss else 0]
        self.first_computed = 0 if network else graph.course_nodes.start
        self.trainer = Trainer(
            nodes,
            allocate_aligned_zeros(len(graph.relations), dim),
            build_undirected_index(graph, edges),
            config.build_trainer_config(),
            rng,
            device,
            accumulated_count=len(nodes) - self.first_computed,
        )
        self.nodes = torch.as_tensor(self.trainer.step.parameters.nodes)
        self.node_state = torch.as_tensor(self.trainer.step.parameters.node_state)
        self.gradients = torch.zeros_like(self.nodes[self.first_computed :])

        self.encoder = CourseEncoder(dim).to(device)
        self.segments = split_into_segments(graph.curriculum, graph.count_nodes(COURSE))
        self.course_text = self.nodes[graph.get_node_slice(COURSE)].clone()
        sizes = np.bincount(graph.curriculum.lecture_course, minlength=graph.count_nodes(COURSE))
        self.course_batches = sample_batches(sizes, _LECTURES_PER_STEP, rng)
        self.round_count = 0

        self.labeled_concepts = np.flatnonzero(
            np.isfinite(graph.complexity) & config.complexity_loss
        )
        complexities = graph.complexity[self.labeled_concepts]
        if len(complexities):
            complexities = standardize_values(complexities)
        self.complexities = torch.as_tensor(complexities, device=device)
        self.readout = nn.Linear(dim, 1).to(device)
        self.optimizer = torch.optim.Adam(self.encoder.parameters(), lr=1e-3)
        self.optimizer.add_param_group({"params": self.readout.parameters(), "lr": 0.1})
        self.optimizers = [self.optimizer, network.optimizer] if network else [self.optimizer]

    def plan_epoch(self, epoch: int) -> list[Ints]:
        """Return rounds of chunks or, with a network, batches of nodes."""
        if self.network:
            return self.network.plan_batches(self.rng)
        return self.trainer.plan_rounds(min_rounds=_MIN_ROUNDS_PER_EPOCH)

    def run_step(self, work: Ints) -> None:
        if not self.network:
            self._train_round(work)
            return
        # Nodes outside the batch keep the vectors that they had when last computed.
        vectors, local_nodes = self._compute_batch(self.network, work, compensate_drift=True)
        first_course = self.graph.course_nodes.start
        node_probabilities = np.zeros(len(self.graph.ids), np.float32)
        node_probabilities[work] = 1
        self._train_round(
            self.trainer.sample_chunks(node_probabilities if len(work) < first_course else None)
        )
        if len(local_nodes):
            vectors.backward(self.gradients[local_nodes].to(vectors.device))
        _step_with_all_reduce(self.network.optimizer)
        self.gradients[:first_course] = 0

    def end_epoch(self, epoch: int) -> bool:
        return True

    def state_dict(self) -> CheckpointState:
        return {
            "trainer": self.trainer.state_dict(),
            "gradients": self.gradients,
            "round_count": self.round_count,
            "optimizers": [get_optimizer_state(optimizer) for optimizer in self.optimizers],
            "torch_rng": torch.get_rng_state(),
        }

    def load_state_dict(self, state: CheckpointState) -> None:
        self.trainer.load_state_dict(state["trainer"])
        copy_into([self.gradients], [state["gradients"]])
        self.round_count = state["round_count"]
        for optimizer, optimizer_state in zip(self.optimizers, state["optimizers"], strict=True):
            load_optimizer_state(optimizer, optimizer_state)
        torch.set_rng_state(torch.tensor(state["torch_rng"]))

    @torch.no_grad()
    def refresh_courses(self) -> None:
        """Recompute every course's vector from the current lecture vectors."""
        for courses in self.course_batches:
            self._encode_courses(courses)

    @torch.no_grad()
    def refresh_network(self, network: NodeNetwork) -> None:
        """Recompute every concept's and lecture's vector with the current `network`."""
        for batch in network.plan_batches(self.rng):
            self._compute_batch(network, batch)

    def _compute_batch(
        self, network: NodeNetwork, batch: Ints, compensate_drift: bool = False
    ) -> tuple[Tensor, Ints]:
        """Recompute the vectors of `batch`. Return this rank's shard of the vectors and nodes."""
        local_nodes = batch[distributed.get_shard_slice(len(batch))]
        vectors = normalize(network(local_nodes)) if len(local_nodes) else self.nodes[:0]
        batch_vectors = vectors.detach()
        if distributed.get_world_size() > 1:
            batch_vectors = torch.as_tensor(
                np.concatenate(distributed.all_gather_arrays(to_numpy(batch_vectors)))
            )
        batch_vectors = batch_vectors.to(self.nodes.device)
        if compensate_drift:  # shift the stale vectors by the batch's mean change
            self.nodes += (batch_vectors - self.nodes[batch]).mean(0)
        self.nodes[batch] = batch_vectors
        return vectors, local_nodes

    def _train_round(self, chunks: Ints) -> None:
        """Take one step on both objectives."""
        courses = self.course_batches[self.round_count % len(self.course_batches)]
        self.round_count += 1
        lectures, lecture_vectors, course_vectors = self._encode_courses(courses)
        self.trainer.train_round(chunks)
        self.gradients += torch.as_tensor(self.trainer.pop_accumulated_gradients())
        course_rows = self.graph.get_course_node(courses) - self.first_computed
        loss = (course_vectors * self.gradients[course_rows]).sum()

        sample = self.rng.permutation(len(self.labeled_concepts))[:_CONCEPTS_PER_STEP]
        concepts, concept_vectors = self._gather_vectors(self.labeled_concepts[sample])
        errors = self.readout(normalize(concept_vectors))[:, 0] - self.complexities[sample]
        loss = loss + self.config.complexity_weight * errors.square().sum()

        loss.backward()
        # Every rank has the full gradient; Adam is invariant to the scale of their sum.
        _step_with_all_reduce(self.optimizer)
        self.gradients[course_rows] = 0
        for rows, vectors in ((lectures, lecture_vectors), (concepts, concept_vectors)):
            if vectors.grad is not None and self.network:
                self.gradients.index_add_(0, rows, vectors.grad)
            elif vectors.grad is not None:
                apply_adagrad(
                    self.nodes, self.node_state, rows, vectors.grad, self.config.learning_rate
                )

    def _encode_courses(self, courses: Ints) -> tuple[Tensor, Tensor, Tensor]:
        segments = [self.segments[course] for course in courses]
        lecture_indices = [
            lecture for course in segments for segment in course for lecture in segment.lectures
        ]
        lectures, lecture_vectors = self._gather_vectors(
            self.graph.get_lecture_node(np.array(lecture_indices, np.int64))
        )
        vectors = self.encoder(lecture_vectors, segments, self.course_text[courses])
        self.nodes[self.graph.get_course_node(courses)] = vectors.detach()
        return lectures, lecture_vectors, vectors

    def _gather_vectors(self, nodes: Ints) -> tuple[Tensor, Tensor]:
        rows = torch.as_tensor(nodes, device=self.nodes.device)
        return rows, self.nodes[rows].requires_grad_()


def _step_with_all_reduce(optimizer: torch.optim.Optimizer) -> None:
    """Step on the sum of all ranks' gradients, which keeps their weights equal, then zero it."""
    if distributed.get_world_size() > 1:
        weights = list_parameters(optimizer)
        flat_gradients = torch.cat(
            [(torch.zeros_like(w) if w.grad is None else w.grad).flatten() for w in weights]
        )
        distributed.all_reduce_sum(flat_gradients)
        for weight, gradient in zip(
            weights, flat_gradients.split([w.numel() for w in weights]), strict=True
        ):
            weight.grad = gradient.view_as(weight)
    optimizer.step()
    optimizer.zero_grad()
