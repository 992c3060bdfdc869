"""The training step in plain torch: the GPU back end, and the reference for the fused kernel."""

import numpy as np
import torch
from torch import Tensor

from encoders.engine.config import (
    ACCUMULATOR,
    BIAS,
    BIAS_ACCUMULATOR,
    BIAS_INITIAL_ACCUMULATOR,
    HEAD,
    TAIL,
    Comparator,
    Loss,
    Operator,
    TrainerConfig,
)
from encoders.engine.cpu.gradients import MIN_SQUARED_DISTANCE
from encoders.engine.cpu.workspace import Parameters
from encoders.engine.edges import EdgeIndex, TargetIndex
from encoders.engine.torch.relation_loss import compute_relation_loss, select_candidate_relations
from kg.utils.arrays import Ints

_EPSILON = 1e-12
_MAX_EDGES_PER_STEP, _MAX_SCORES_PER_STEP = 8192, 2**25


def apply_adagrad(
    values: Tensor, state: Tensor, rows: Tensor, gradients: Tensor, learning_rate: float
) -> None:
    """Apply row-wise Adagrad to ``values[rows]``. `rows` may contain duplicates."""
    state[:, ACCUMULATOR].index_add_(0, rows, gradients.square().mean(1))
    values.index_add_(
        0,
        rows,
        gradients * (-learning_rate * (state[rows, ACCUMULATOR] + _EPSILON).rsqrt())[:, None],
    )


def apply_operator(operator: Operator, anchors: Tensor, relations: Tensor) -> Tensor:
    """Transform `anchors` into queries."""
    if operator == Operator.IDENTITY:
        return anchors
    if operator == Operator.TRANSLATE:
        return anchors + relations
    if operator == Operator.SCALE:
        return anchors * relations
    if operator == Operator.ROTATE_TRANSLATE:
        rotations, translations = relations.chunk(2, -1)
        return apply_operator(Operator.ROTATE, anchors, rotations) + translations
    if operator == Operator.ROTATE:
        relations = relations / _compute_moduli(relations).tile(2)
    (a, b), (c, d) = anchors.chunk(2, -1), relations.chunk(2, -1)
    return torch.cat([a * c - b * d, a * d + b * c], -1)


def compute_scores(
    comparator: Comparator,
    queries: Tensor,
    candidates: Tensor,
    min_squared_distance: float = float(MIN_SQUARED_DISTANCE),
) -> Tensor:
    """Score each query against each candidate. For the cosine, both must be normalized."""
    products = queries @ candidates.mT
    if comparator != Comparator.DISTANCE:
        return products
    squares = queries.square().sum(-1)[..., None] + candidates.square().sum(-1)[..., None, :]
    return -(squares - 2 * products).clamp_min(min_squared_distance).sqrt()


class DeviceTargetIndex:
    """The true targets of each (anchor, directed relation), on a torch device."""

    def __init__(self, targets: TargetIndex, directed: Ints, device: str) -> None:
        self._node_count, self._relation_count = len(targets.offsets) - 1, int(directed.max()) + 1
        anchors = np.repeat(np.arange(self._node_count), np.diff(targets.offsets))
        keys = anchors * self._relation_count * self._node_count + targets.keys
        # The last key is a sentinel that keeps every search result in bounds.
        self._keys = torch.as_tensor(np.append(keys, np.iinfo(np.int64).max), device=device)

    def contains(self, anchors: Tensor, directed: Tensor, candidates: Tensor) -> Tensor:
        """Return whether each candidate is a true target. The arguments are broadcast."""
        queries = (anchors * self._relation_count + directed) * self._node_count
        keys = (queries + candidates).contiguous()
        return self._keys[torch.searchsorted(self._keys, keys)] == keys


class TorchStep:
    """Trains several chunks at once, as one batch.

    No shape in a step depends on a value, so the host never waits for the device within a round.
    With `mixed_precision`, dot products with the shared negatives are in bfloat16. Distances stay
    in float32, as they are small differences of large products.
    """

    def __init__(
        self,
        parameters: Parameters,
        index: EdgeIndex,
        config: TrainerConfig,
        accumulated_count: int,
        device: str,
        mixed_precision: bool = False,
    ) -> None:
        self.index, self.config, self.device = index, config, device
        self.parameters = Parameters(
            *(torch.as_tensor(array, device=device) for array in parameters)
        )
        use_bfloat16 = mixed_precision and config.comparator != Comparator.DISTANCE
        self._precision = torch.bfloat16 if use_bfloat16 else torch.float32
        self._accumulated_gradients = self.parameters.nodes.new_zeros(
            accumulated_count, parameters.nodes.shape[1]
        )
        self._directed = self._to_device(index.directed)
        self._pool_indices, self._pool_offsets, self._pools = map(self._to_device, index.candidates)
        self._endpoint_frequencies = torch.as_tensor(index.endpoint_frequencies, device=device)
        self._target_index = DeviceTargetIndex(index.targets, index.directed, device)

    def sample_draws(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """Sample, on the device, the random 32-bit values that select uniform negatives."""
        generator = torch.Generator(self.device).manual_seed(int(rng.integers(2**63)))
        return torch.randint(2**32, shape, generator=generator, device=self.device)

    def train(self, chunks: Ints, draws: Tensor | Ints) -> Tensor:
        """Train on the chunks and return their summed loss."""
        # A batch must stay a small fraction of an epoch, or a small graph gets too few updates.
        edges_per_step = min(
            _MAX_EDGES_PER_STEP,
            _MAX_SCORES_PER_STEP // (2 * (self.config.uniform + self.config.in_batch)),
            len(self.index.edges) // 100,
        )
        sizes, draws = chunks[:, 1] - chunks[:, 0], self._to_device(draws)
        loss = torch.zeros((), device=self.device)
        for size in np.unique(sizes):
            chunk_indices = np.flatnonzero(sizes == size)
            edges = self._to_device(self.index.edges[chunks[chunk_indices, :1] + np.arange(size)])
            step_count = -(-len(chunk_indices) // max(1, int(edges_per_step // size)))
            batches = (
                edges.tensor_split(step_count),
                draws[self._to_device(chunk_indices)].tensor_split(step_count),
            )
            for batch in zip(*batches, strict=True):
                loss += self._train_batch(*batch)
        return loss

    def pop_accumulated_gradients(self) -> Tensor:
        """Return and reset the accumulated gradients of the last nodes."""
        gradients = self._accumulated_gradients
        self._accumulated_gradients = torch.zeros_like(gradients)
        return gradients

    def _train_batch(self, edges: Tensor, draws: Tensor) -> Tensor:
        """Train on `edges` [chunk, edge, 3]. The other tensors start with [chunk, side]."""
        config, parameters, uniform = self.config, self.parameters, self.config.uniform
        pools = self._pool_indices[edges[:, 0, 1]]
        starts = self._pool_offsets[pools][..., None]
        pool_sizes = self._pool_offsets[pools + 1][..., None] - starts
        nodes = torch.cat([self._pools[starts + (draws * pool_sizes >> 32)], edges[..., ::2].mT], 2)
        directed = self._directed[edges[..., 1]].mT

        rows = parameters.nodes[nodes].requires_grad_()
        biases = parameters.node_state[nodes, BIAS].requires_grad_(config.bias_rate > 0)
        relations = parameters.relations[directed].requires_grad_()
        vectors = rows
        if config.comparator == Comparator.COSINE:
            vectors = rows * (rows.square().sum(-1, keepdim=True) + _EPSILON).rsqrt()
        targets = vectors[:, :, uniform:]
        anchors = targets.flip(1)
        queries = apply_operator(config.operator, anchors, relations)

        shared = nodes[..., : uniform + config.in_batch]
        operands = queries.to(self._precision), vectors[:, :, : shared.shape[2]].to(self._precision)
        scores = compute_scores(config.comparator, *operands).float()
        scores = scores + biases[:, :, None, : shared.shape[2]]
        if config.correct_sampling:
            frequencies = torch.stack(
                [self._endpoint_frequencies[side, shared[:, side]] for side in (HEAD, TAIL)], 1
            )
            expected_counts = uniform / pool_sizes + (shared.shape[2] - uniform) * frequencies
            scores = scores - expected_counts.log()[:, :, None]
        per_query_scores = compute_scores(
            config.comparator, queries[..., None, :], torch.stack([anchors, targets], 3)
        )
        per_query_scores = (
            per_query_scores.squeeze(3) + torch.stack([biases.flip(1), biases], -1)[:, :, uniform:]
        )
        anchor_scores, target_scores = per_query_scores.split(1, -1)
        is_masked = self._mask_negatives(shared, nodes[..., uniform:], directed, pools)
        negatives = torch.cat([scores, anchor_scores], -1).masked_fill(is_masked, -torch.inf)

        if config.loss == Loss.RANKING:
            loss = (config.margin - target_scores + negatives).relu().sum()
        else:
            logits = torch.cat([target_scores, negatives], -1)
            loss = -logits.log_softmax(-1)[..., 0].sum()
        if config.relation_weight:
            row_count = len(parameters.relations)
            sampled = select_candidate_relations(config, nodes[..., uniform:].flip(1), row_count)
            candidates = parameters.relations[sampled].requires_grad_()
            is_target = sampled[:, :, None] == directed[..., None]
            loss = loss + compute_relation_loss(
                config, (anchors, targets), relations, candidates, is_target, row_count
            )
        regularized = [anchors, targets]
        if config.operator.regularizes_relations:
            regularized.append(relations)
        compute_magnitudes = _compute_moduli if config.operator.is_complex else torch.abs
        penalty = sum(
            compute_magnitudes(tensor).pow(3).sum()
            for tensor in regularized
            if config.cubic_penalty
        )
        (loss + config.cubic_penalty * penalty).backward()

        assert rows.grad is not None
        self._update_nodes(nodes.flatten(), rows.grad.flatten(0, 2))
        if biases.grad is not None:
            state, touched, d_biases = parameters.node_state, nodes.flatten(), biases.grad.flatten()
            state[:, BIAS_ACCUMULATOR].index_add_(0, touched, d_biases.square())
            steps = d_biases * (state[touched, BIAS_ACCUMULATOR] + BIAS_INITIAL_ACCUMULATOR).rsqrt()
            state[:, BIAS].index_add_(0, touched, steps, alpha=-config.bias_rate)
        if relations.grad is not None:
            gradients = relations.grad
            if config.relation_weight:
                assert candidates.grad is not None
                directed = torch.cat([directed, sampled], 2)
                gradients = torch.cat([gradients, candidates.grad], 2)
            self._update_relations(directed.flatten(), gradients.flatten(0, 2))
        return loss.detach()

    def _mask_negatives(
        self, shared: Tensor, targets: Tensor, directed: Tensor, pools: Tensor
    ) -> Tensor:
        """Return which of each query's candidates (shared ones, then its anchor) are masked."""
        anchors, targets = targets.flip(1)[..., None], targets[..., None]
        candidates = torch.cat(
            [shared[:, :, None].expand(-1, -1, targets.shape[2], -1), anchors], -1
        )
        is_masked = candidates == anchors
        can_use_anchor = (pools[:, HEAD] == pools[:, TAIL]) & self.config.anchor_negative
        is_masked[..., -1] = ~can_use_anchor[:, None, None]
        is_masked |= candidates == targets
        if self.config.exclude_true:
            is_masked |= self._target_index.contains(anchors, directed[..., None], candidates)
        return is_masked

    def _update_nodes(self, nodes: Tensor, gradients: Tensor) -> None:
        parameters = self.parameters
        if len(self._accumulated_gradients):
            offsets = nodes - (len(parameters.nodes) - len(self._accumulated_gradients))
            # Both updates take every row, with zeros for those that belong to the other.
            accumulated = gradients * (offsets >= 0)[:, None]
            self._accumulated_gradients.index_add_(
                0, offsets % len(self._accumulated_gradients), accumulated
            )
            gradients = gradients - accumulated
        apply_adagrad(
            parameters.nodes, parameters.node_state, nodes, gradients, self.config.learning_rate
        )

    def _update_relations(self, directed: Tensor, gradients: Tensor) -> None:
        _, _, relations, state = self.parameters
        summed_gradients = torch.zeros_like(relations).index_add_(0, directed, gradients)
        rows = torch.arange(len(relations), device=self.device)
        apply_adagrad(relations, state, rows, summed_gradients, self.config.learning_rate)

    def _to_device(self, indices: Tensor | Ints) -> Tensor:
        return torch.as_tensor(indices, device=self.device).long()


def _compute_moduli(vectors: Tensor) -> Tensor:
    real, imaginary = vectors.chunk(2, -1)
    return (real.square() + imaginary.square() + _EPSILON).sqrt()
