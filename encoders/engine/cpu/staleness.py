"""Bounds on the staleness of the relation vectors that threads share.

A thread accumulates relation gradients over several chunks, because updating rows that every chunk
touches causes cache contention. If the gradients of too many edges are pending across all threads,
the updates overshoot, especially early in training, when steps are large.
"""

from collections.abc import Iterator
from typing import NamedTuple

from encoders.engine.config import TrainerConfig

_EDGES_PER_STEP = 512
_MIN_PENDING_EDGES, _MAX_PENDING_EDGES = 1024, 8192  # summed over all threads
_TRAINED_PER_PENDING = 64
_MIN_CHUNKS_PER_THREAD = 8


class ThreadStage(NamedTuple):
    """A slice of a round's chunks, and the parallelism to train it with."""

    chunks: slice
    thread_count: int
    chunks_per_step: int  # chunks between a thread's updates of the relation vectors


def plan_thread_stages(
    config: TrainerConfig, core_count: int, trained_count: int, chunk_count: int
) -> Iterator[ThreadStage]:
    """Split a round of `chunk_count` chunks into stages, given `trained_count` earlier chunks."""
    max_chunks_per_step = max(1, _EDGES_PER_STEP // config.chunk)
    full_pending, start = core_count * max_chunks_per_step, 0
    while start < chunk_count:
        pending_edges = max(
            _MIN_PENDING_EDGES, (trained_count + start) * config.chunk // _TRAINED_PER_PENDING
        )
        pending = max(1, min(pending_edges, _MAX_PENDING_EDGES) // config.chunk)
        if not config.operator.has_parameters:
            pending = full_pending
        is_final = pending >= full_pending or pending_edges >= _MAX_PENDING_EDGES
        stop = chunk_count if is_final else min(chunk_count, start + pending * _TRAINED_PER_PENDING)
        thread_count = max(1, min(core_count, pending, (stop - start) // _MIN_CHUNKS_PER_THREAD))
        yield ThreadStage(
            slice(start, stop), thread_count, min(max_chunks_per_step, pending // thread_count)
        )
        start = stop
