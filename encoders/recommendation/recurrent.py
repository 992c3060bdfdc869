"""The paper's next-lecture model: a GRU whose embeddings are initialized from the table."""

import copy
from itertools import chain, islice, repeat
from threading import Event

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from encoders.projection import project_vectors
from encoders.recommendation.scoring import (
    CONTEXT_LENGTH,
    NextLectureScorer,
    compute_next_lecture_ranks,
)
from kg.utils.arrays import Floats, Ints, enumerate_within_groups
from kg.views import Views

_HIDDEN_DIM, _KEEP_PROBABILITY = 64, 0.7
_TRANSITIONS_PER_BATCH = 512
_MAX_EPOCHS, _EARLY_STOPPING_EPOCHS = 30, 3
_MAX_VALID_TRANSITIONS = 5000
_MAX_TRANSITIONS_PER_EPOCH = 250_000  # so that a long log can stop early within one pass
_MAX_FULL_SOFTMAX_LECTURES, _NEGATIVE_COUNT = 2048, 512


class RecurrentModel(nn.Module):
    """A GRU over the views so far, whose state is scored against every lecture's vector."""

    def __init__(self, vectors: Tensor, seed: int = 0) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)  # private, for concurrent training
        self.inputs = nn.Parameter(vectors.clone())
        self.outputs = nn.Parameter(vectors / _HIDDEN_DIM**0.5)
        self.bias = nn.Parameter(torch.zeros(len(vectors)))
        self.cell = nn.GRU(_HIDDEN_DIM, _HIDDEN_DIM, batch_first=True, device="meta").to_empty(
            device="cpu"
        )
        for weight in self.cell.parameters():
            nn.init.uniform_(weight, -(_HIDDEN_DIM**-0.5), _HIDDEN_DIM**-0.5, self.generator)

    def apply_dropout(self, values: Tensor) -> Tensor:
        """Apply dropout in training mode, with the model's own generator."""
        if not self.training:
            return values
        mask = torch.empty_like(values).bernoulli_(_KEEP_PROBABILITY, generator=self.generator)
        return values * mask.div_(_KEEP_PROBABILITY)

    def forward(
        self, sequences: Tensor, mask: Tensor, candidates: Tensor | slice = slice(None)
    ) -> Tensor:
        """Score `candidates` at the positions in `mask` of the left-aligned `sequences`."""
        inputs = self.apply_dropout(nn.functional.embedding(sequences.clamp_min(0), self.inputs))
        states = (self.cell(inputs)[0] + inputs)[mask]
        return torch.addmm(
            self.bias[candidates], self.apply_dropout(states), self.outputs[candidates].T
        )

    def compute_loss(self, sequences: Tensor, log_probabilities: Tensor) -> Tensor:
        """Compute next-view cross-entropy, with a sampled softmax if there are many lectures.

        The sample is the batch's targets and uniform negatives; `log_probabilities` holds each
        lecture's log inclusion probability.
        """
        inputs, mask = sequences[:, :-1], sequences[:, 1:] >= 0
        targets, lecture_count = sequences[:, 1:][mask], len(self.bias)
        if lecture_count <= _MAX_FULL_SOFTMAX_LECTURES:
            return cross_entropy(self(inputs, mask), targets)
        sampled = torch.cat(
            [targets, torch.randint(lecture_count, (_NEGATIVE_COUNT,), generator=self.generator)]
        )
        candidates, inverse = sampled.unique(return_inverse=True)
        return cross_entropy(
            self(inputs, mask, candidates) - log_probabilities[candidates],
            inverse[:-_NEGATIVE_COUNT],
        )

    @torch.no_grad()
    def score_contexts(self, contexts: Ints) -> Floats:
        """Score every lecture as the successor of each of `contexts`."""
        max_length = (contexts >= 0).sum(axis=1).max()
        sequences = torch.as_tensor(_align_left(contexts)[:, :max_length]).long()
        is_last = torch.arange(sequences.shape[1]) == (sequences >= 0).sum(1, keepdim=True) - 1
        return self.eval()(sequences, is_last).numpy()


def train_recurrent(
    vectors: Floats, train: Views, valid: Views, seed: int, stop: Event | None = None
) -> NextLectureScorer:
    """Train with early stopping on the MRR of `valid`, or until another thread sets `stop`."""
    rng = np.random.default_rng(seed)
    initial_vectors = project_vectors(vectors - vectors.mean(axis=0), _HIDDEN_DIM, rng)
    batches, lecture_count = _build_batches(train), len(vectors)
    frequencies = np.bincount(train.lectures, minlength=lecture_count) / len(train.lectures)
    probabilities = -np.expm1(
        -_TRANSITIONS_PER_BATCH * frequencies - _NEGATIVE_COUNT / lecture_count
    )
    log_probabilities = torch.as_tensor(np.log(probabilities), dtype=torch.float32)
    order = chain.from_iterable(map(rng.permutation, repeat(len(batches))))
    valid_transitions = np.sort(
        rng.permutation(valid.find_transition_indices())[:_MAX_VALID_TRANSITIONS]
    )
    scaled = torch.as_tensor(
        initial_vectors / max(float(initial_vectors.std()), 1e-12), dtype=torch.float32
    )
    model = RecurrentModel(scaled, seed)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=True)
    best_mrr, best_epoch, best_model = -1.0, 0, model
    for epoch in range(_MAX_EPOCHS):
        model.train()
        for batch in islice(
            order, min(len(batches), _MAX_TRANSITIONS_PER_EPOCH // _TRANSITIONS_PER_BATCH)
        ):
            if stop and stop.is_set():
                return best_model.score_contexts
            optimizer.zero_grad()
            model.compute_loss(batches[batch], log_probabilities).backward()
            optimizer.step()
        ranks = compute_next_lecture_ranks(
            model.score_contexts, valid, valid_transitions, lecture_count
        )
        if (mrr := np.mean(1 / ranks.among_all)) > best_mrr:
            best_mrr, best_epoch, best_model = float(mrr), epoch, copy.deepcopy(model)
        elif epoch - best_epoch >= _EARLY_STOPPING_EPOCHS:
            break
    return best_model.score_contexts


def _build_batches(views: Views) -> list[Tensor]:
    """Cut histories into sequences of at most CONTEXT_LENGTH transitions, batched by length."""
    transitions = views.find_transition_indices()
    learners = np.searchsorted(views.offsets, transitions, side="right")
    starts = transitions[enumerate_within_groups(learners) % CONTEXT_LENGTH == 0]
    ends = np.minimum(
        starts + CONTEXT_LENGTH,
        views.offsets[np.searchsorted(views.offsets, starts, side="right")] - 1,
    )
    window = starts[:, None] + np.arange(CONTEXT_LENGTH + 1)
    sequences = np.where(
        window <= ends[:, None], views.lectures[np.minimum(window, ends[:, None])], -1
    )
    order = np.argsort(ends - starts, kind="stable")
    batch_size = min(_TRANSITIONS_PER_BATCH, max(16, len(transitions) // 16))
    batch_starts = np.flatnonzero(np.diff(np.cumsum((ends - starts)[order]) // batch_size)) + 1
    return [
        torch.as_tensor(sequences[batch, : (ends - starts)[batch].max() + 1]).long()
        for batch in np.split(order, batch_starts)
    ]


def _align_left(contexts: Ints) -> Ints:
    return np.take_along_axis(contexts, np.argsort(contexts < 0, axis=1, kind="stable"), axis=1)
