"""Training a link model, with early stopping on validation MRR."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from encoders import distributed
from encoders.checkpoint import Checkpoint, CheckpointState
from encoders.context import FoldInContext
from encoders.engine.config import BIAS, Operator, TrainerConfig
from encoders.engine.cpu.memory import allocate_aligned_zeros
from encoders.engine.edges import (
    EdgeIndex,
    WeightedEdgeSampler,
    build_relation_directions,
    index_edges,
    infer_candidate_ranges,
)
from encoders.engine.epochs import run_epochs
from encoders.engine.fold_in import fold_in_nodes
from encoders.engine.ranking import compute_filtered_ranks
from encoders.engine.trainer import Trainer
from encoders.hardware import copy_into, to_numpy
from encoders.links.config import LINK_MODELS, LinkConfig
from encoders.links.edge_weights import compute_sampling_weights
from encoders.links.held_out import FineTuningPlan, create_split_task
from encoders.links.monitoring import TrainingMonitor
from kg.construction.source_edges import partition_edges
from kg.graph import Graph, Split
from kg.utils.arrays import Floats, Ints
from kg.utils.progress import Progress, ignore_progress

_INITIAL_STD = 1e-3
_ROTATED_FRACTION_WITH_TEXT = 0.3
# Training stops after this fraction of the elapsed epochs, and three validations, without a gain.
_EARLY_STOPPING_FRACTION, _MIN_MRR_GAIN = 0.25, 3e-4
# Ranks synchronize after each round. Their replicas diverge fastest in the first epochs.
_INITIAL_SYNCS_PER_RANK, _MIN_SYNCS_PER_RANK = 8, 2
_MIN_VALID_EDGES, _MAX_VALID_EDGES = 200, 5000
_FOLD_IN_EPOCHS, _FOLD_IN_BACKGROUND_EDGES = 30, 5000
_ADDED_EDGE_REPEATS = 3  # per epoch: frozen neighbors fit a node's old edges, not its added ones


@dataclass(frozen=True)
class LinkModel:
    """Trained parameters, and statistics of the training run."""

    nodes: Floats
    relations: Floats  # forward relations, then inverse relations
    biases: Floats
    epochs: int
    valid_mrr: float | None = None
    seconds: float = 0.0  # of training, without validation
    held_out_ranks: dict[str, Floats] = field(default_factory=dict)  # from before fine-tuning


def train_links(
    graph: Graph,
    config: LinkConfig,
    text_vectors: Floats | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: Progress = ignore_progress,
    checkpoint: Checkpoint | None = None,
    fine_tuning: FineTuningPlan | None = None,
    monitor: TrainingMonitor | None = None,
) -> LinkModel:
    """Train on the graph's training edges, from unit `text_vectors` if they are given.

    With `fine_tuning`, then record the held-out ranks and continue on that plan's edges.
    """
    monitor = monitor or TrainingMonitor()
    rng, metadata = np.random.default_rng(seed), checkpoint.metadata if checkpoint else {}
    vectors, optimizer_state = _initialize_parameters(graph, config, text_vectors, rng), None
    # A checkpoint has this key only if it holds the state of a fine-tuning stage.
    if not (fine_tuning and "statistics" in metadata):
        run = _LinkTrainingRun(
            graph, graph.get_split_edges(Split.TRAIN), config, vectors, rng, device, monitor
        )
        run_epochs(
            run,
            run.max_epochs,
            progress,
            checkpoint,
            stage=f"{config}, text: {text_vectors is not None}",
        )
        model = run.export_model()
        if not fine_tuning:
            return model
        vectors, optimizer_state = run.export_warm_start(model)
        metadata["finished_stages"] = 0
        metadata["statistics"] = {
            "epochs": model.epochs,
            "valid_mrr": model.valid_mrr,
            "seconds": model.seconds,
            "held_out_ranks": fine_tuning.rank_held_out_edges(
                config.model, model.nodes, model.relations, model.biases, device
            ),
        }
        del run, model

    statistics = metadata["statistics"]
    stages = fine_tuning.build_stages(statistics["epochs"])
    for index in range(metadata["finished_stages"], len(stages)):
        edges, epochs = stages[index]
        averaging = config.averaging if index == len(stages) - 1 else 0.0
        stage_config = replace(config, epochs=epochs, averaging=averaging)
        run = _LinkTrainingRun(
            fine_tuning.graph,
            edges,
            stage_config,
            vectors,
            rng,
            device,
            monitor,
            is_fine_tuning=True,
        )
        if optimizer_state:
            run.trainer.load_optimizer_state(optimizer_state)
        label = f"Fine-tuning, stage {index + 1}"
        run_epochs(run, epochs, progress, checkpoint, stage=label, label=label)
        model = run.export_model()
        vectors, optimizer_state = run.export_warm_start(model)
        statistics["seconds"] += run.seconds
        metadata["finished_stages"] = index + 1
        del run
    return replace(model, **statistics)


def fold_in_links(context: FoldInContext, config: LinkConfig) -> tuple[Floats, Floats]:
    """Return the trained vectors and biases of `context.stale_nodes`."""
    assert context.relation_vectors is not None
    trainer_config = config.build_trainer_config()
    edges, _ = partition_edges(context.graph, context.old_table.is_trained_on_given_splits)
    edges = np.concatenate([edges, *[context.added_edges] * (_ADDED_EDGE_REPEATS - 1)])
    return fold_in_nodes(
        context.vectors,
        context.relation_vectors,
        context.biases,
        context.stale_nodes,
        _build_edge_index(context.graph, edges, trainer_config),
        trainer_config,
        _FOLD_IN_EPOCHS,
        context.seed,
        _FOLD_IN_BACKGROUND_EDGES,
    )


def can_validate(graph: Graph) -> bool:
    """Return whether the graph has enough validation edges for model selection."""
    return bool((graph.splits == Split.VALID).sum() >= _MIN_VALID_EDGES)


def _build_edge_index(
    graph: Graph, edges: Ints, trainer_config: TrainerConfig, weights: Floats | None = None
) -> EdgeIndex:
    candidates = infer_candidate_ranges(graph.types, graph.edges, len(graph.relations))
    directions = build_relation_directions(len(graph.relations))
    return index_edges(
        edges, candidates, directions, len(graph.ids), trainer_config.exclude_true, weights
    )


def _initialize_parameters(
    graph: Graph, config: LinkConfig, text_vectors: Floats | None, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    operator, dim = LINK_MODELS[config.model][0], config.dim
    nodes = allocate_aligned_zeros(len(graph.ids), dim)
    relations = allocate_aligned_zeros(2 * len(graph.relations), operator.get_relation_dim(dim))
    for rows in (nodes, relations):
        rng.random(dtype=np.float32, out=rows)
        rows -= 0.5
        rows *= _INITIAL_STD * 12**0.5
    if text_vectors is not None:
        nodes += text_vectors * config.text_scale
        # Relations start near the identity, so that similar texts start with high scores.
        if operator != Operator.TRANSLATE:
            relations[:, : dim // 2 if operator.is_complex else dim] += 1
    if operator.is_rotation:
        # A symmetric relation needs a rotation by pi, which is hard to reach from angle 0.
        rotated_count = (
            dim // 2 if text_vectors is None else int(dim // 2 * _ROTATED_FRACTION_WITH_TEXT)
        )
        angles = rng.uniform(-np.pi, np.pi, (len(relations), rotated_count))
        relations[:, :rotated_count] = np.cos(angles)
        relations[:, dim // 2 : dim // 2 + rotated_count] = np.sin(angles)
    return nodes, relations


class _LinkTrainingRun:
    """The state of one training stage, as `run_epochs` drives it."""

    def __init__(
        self,
        graph: Graph,
        edges: Ints,
        config: LinkConfig,
        vectors: tuple[Floats, Floats],
        rng: np.random.Generator,
        device: str,
        monitor: TrainingMonitor,
        is_fine_tuning: bool = False,
    ) -> None:
        trainer_config = config.build_trainer_config()
        weights = compute_sampling_weights(graph, edges, config.weight_exponent)
        index = _build_edge_index(graph, edges, trainer_config, weights)
        sampler = None if weights is None else WeightedEdgeSampler(edges, weights, index.candidates)
        self.trainer = Trainer(*vectors, index, trainer_config, rng, device, sampler=sampler)
        self.validation = None
        interval = None if is_fine_tuning else monitor.config.validate_every
        self.stops_early = config.epochs is None and can_validate(graph)
        if self.stops_early or interval:
            # Validation that only reports must not change the random numbers of training.
            validation_rng = rng if self.stops_early else np.random.default_rng(0)
            self.validation = _Validation(
                graph, config, validation_rng, device, interval, self.stops_early
            )
        self.max_epochs = config.max_epochs if config.epochs is None else config.epochs
        self.monitor, self.finished_epochs, self.epoch_loss = monitor, 0, 0.0
        monitor.start_stage(is_fine_tuning)
        self.averaging, self.seconds = config.averaging, 0.0
        self.moving_average = deepcopy(self.trainer.get_parameters()) if config.averaging else ()

    def get_parameters(self) -> Sequence[Any]:
        """Return the nodes, relations and biases on the device, averaged if that is enabled."""
        return self.moving_average or self.trainer.get_parameters()

    def export_model(self) -> LinkModel:
        """Return the best validated model, or else the model after the last epoch."""
        if self.validation and self.validation.best:
            return replace(self.validation.best, seconds=self.seconds)
        nodes, relations, biases = map(to_numpy, self.get_parameters())
        mrr = self.validation.last_mrr if self.validation else None
        return LinkModel(nodes, relations, biases, self.finished_epochs, mrr, self.seconds)

    def export_warm_start(self, model: LinkModel) -> tuple[tuple[Floats, Floats], list[Floats]]:
        """Return the vectors and optimizer state that continue from `model`, in reused buffers."""
        nodes, node_state, relations, relation_state = map(to_numpy, self.trainer.step.parameters)
        nodes[:], relations[:], node_state[:, BIAS] = model.nodes, model.relations, model.biases
        return (nodes, relations), [node_state, relation_state]

    def plan_epoch(self, epoch: int) -> list[Ints]:
        world_size = distributed.get_world_size()
        sync_count = world_size * max(_MIN_SYNCS_PER_RANK, _INITIAL_SYNCS_PER_RANK // epoch)
        with self._measure_time():
            return self.trainer.plan_rounds(min_rounds=sync_count if world_size > 1 else 1)

    def run_step(self, chunks: Ints) -> None:
        with self._measure_time():
            self.epoch_loss += self.trainer.train_round(chunks)

    def end_epoch(self, epoch: int) -> bool:
        with self._measure_time():
            for mean, latest in zip(
                self.moving_average, self.trainer.get_parameters(), strict=False
            ):
                mean -= latest
                mean *= min(self.averaging, (epoch - 1) / (epoch + 2))
                mean += latest
        validation, mrr = self.validation, None
        latest_stop = epoch if self.monitor.check_time_limit(epoch) else self.max_epochs
        if validation and (epoch % validation.interval == 0 or epoch == latest_stop):
            mrr = validation.validate(epoch, *self.get_parameters())
        earliest_stop = latest_stop
        if validation and self.stops_early:
            earliest_stop = validation.find_earliest_stop(epoch, latest_stop)
        bounds = earliest_stop, epoch if earliest_stop == epoch else latest_stop
        loss = self.epoch_loss / (2 * len(self.trainer.step.index.edges))
        self.finished_epochs, self.epoch_loss = epoch, 0.0
        is_last = self.monitor.record_epoch(epoch, loss, mrr, bounds) or earliest_stop == epoch
        if is_last and validation and mrr is None:
            validation.validate(epoch, *self.get_parameters())
        return not is_last

    def state_dict(self) -> CheckpointState:
        return {
            "trainer": self.trainer.state_dict(),
            "mean": self.moving_average,
            "seconds": self.seconds,
            "epoch_loss": self.epoch_loss,
            "validation": self.validation and self.validation.state_dict(),
        }

    def load_state_dict(self, state: CheckpointState) -> None:
        self.trainer.load_state_dict(state["trainer"])
        copy_into(self.moving_average, state["mean"])
        self.seconds, self.epoch_loss = state["seconds"], state["epoch_loss"]
        if self.validation:
            self.validation.load_state_dict(state["validation"])

    @contextmanager
    def _measure_time(self) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start_time


class _Validation:
    """Ranks validation edges, and with `keeps_best` keeps the best model. It reads no test edge."""

    def __init__(
        self,
        graph: Graph,
        config: LinkConfig,
        rng: np.random.Generator,
        device: str,
        interval: int | None,
        keeps_best: bool,
    ) -> None:
        self.config, self.device, self.keeps_best = config, device, keeps_best
        self.task = create_split_task(graph, Split.VALID)
        # Validation is limited to about a tenth of the arithmetic of training.
        edges_per_epoch = 0.3 * len(graph.edges) * config.negatives / len(graph.ids)
        sample_size = int(np.clip(20 * edges_per_epoch, 5 * _MIN_VALID_EDGES, _MAX_VALID_EDGES))
        self.edges = rng.permutation(graph.get_split_edges(Split.VALID))[:sample_size]
        max_interval = min(10, max(1, config.max_epochs // 5))
        self.interval = interval or int(
            np.clip(round(len(self.edges) / edges_per_epoch), 1, max_interval)
        )
        self.best: LinkModel | None = None
        self.last_gain = 0, 0.0
        self.last_mrr: float | None = None

    def validate(self, epoch: int, nodes: Any, relations: Any, biases: Any) -> float:
        """Return the validation MRR of the parameters after `epoch`."""
        shard = self.edges[distributed.get_shard_slice(len(self.edges))]
        ranks = compute_filtered_ranks(
            nodes, relations, *LINK_MODELS[self.config.model], self.task, shard, biases, self.device
        )
        mrr = float(np.mean(1 / np.concatenate(distributed.all_gather_arrays(ranks))))
        self.last_mrr = mrr
        if self.keeps_best and (not self.best or mrr > (self.best.valid_mrr or 0)):
            self.best = None  # frees the old copy first
            nodes, relations, biases = (
                to_numpy(array).copy() for array in (nodes, relations, biases)
            )
            self.best = LinkModel(nodes, relations, biases, epoch, mrr)
        if mrr > self.last_gain[1] + _MIN_MRR_GAIN:
            self.last_gain = epoch, mrr
        return mrr

    def find_earliest_stop(self, epoch: int, max_epoch: int) -> int:
        """Return the epoch, from `epoch` on, at which training stops if the MRR gains no more."""
        validated_epochs = range(epoch + -epoch % self.interval, max_epoch, self.interval)
        return next(filter(self.has_stalled, validated_epochs), max_epoch)

    def has_stalled(self, epoch: int) -> bool:
        """Return whether the last gain is too long before `epoch` to continue."""
        return epoch - self.last_gain[0] >= max(3 * self.interval, _EARLY_STOPPING_FRACTION * epoch)

    def state_dict(self) -> CheckpointState:
        return {"best": self.best and vars(self.best), "last_gain": self.last_gain}

    def load_state_dict(self, state: CheckpointState) -> None:
        self.best = state["best"] and LinkModel(**state["best"])
        self.last_gain = tuple(state["last_gain"])
