"""``kg evaluate recommend``."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from threading import Event
from typing import Any, Literal

import numpy as np

from encoders.metrics import compute_ranking_metrics
from encoders.recommendation.candidates import ContentPrior
from encoders.recommendation.evaluation import ALL_STEPS, rank_test_steps
from encoders.recommendation.ranker import build_ranker, train_ranker
from encoders.recommendation.recurrent import train_recurrent
from encoders.recommendation.scoring import BASELINES, NextLectureScorer
from encoders.torch_state import limit_torch_threads
from kg.errors import InputError
from kg.graph import LECTURE, require_course_graph
from kg.utils.arrays import Floats
from kg.utils.parallel import get_memory_bound_thread_count, limit_blas_threads
from kg.utils.progress import Progress, ignore_progress
from kg.views import Views, split_learners
from pipelines.evaluate.results import EvaluationResult, aggregate_folds
from pipelines.inputs import (
    GraphLike,
    TablesLike,
    get_display_name,
    resolve_graph,
    resolve_named_tables,
)

_MAX_TEST_STEPS = 10_000  # per split; the standard error of their MRR is below .005


def evaluate_recommend(
    graph: GraphLike,
    tables: TablesLike,
    *,
    models: Sequence[Literal["ranker", "recurrent"]] = ("ranker", "recurrent"),
    repeats: int = 5,
    train_share: float = 1.0,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> list[EvaluationResult]:
    """Rank all lectures at each step of held-out learners, over `repeats` splits.

    The first of `models` gives a table's result; the others are reported as baselines.
    """
    source, graph = get_display_name(graph), resolve_graph(graph)
    named_tables = resolve_named_tables(tables, graph)
    curriculum = require_course_graph(graph, source).curriculum
    lecture_count = graph.count_nodes(LECTURE)
    entries = [
        (name if model == models[0] else f"{name}, {model} model", model != models[0])
        for model in models
        for name, _ in named_tables
    ]
    entries += [(name, True) for name in BASELINES]

    splits = [_split_views(curriculum.views, seed + i, train_share, source) for i in range(repeats)]
    lecture_vectors = [table.get_type_vectors(LECTURE) for _, table in named_tables]
    stop_event = Event()

    def train_scorers(
        train: Views, seed: int, recurrent_futures: deque[Future[NextLectureScorer]]
    ) -> Iterator[NextLectureScorer]:
        for model, vectors in product(models, lecture_vectors):
            if model == "ranker":
                prior = ContentPrior(vectors, curriculum)
                yield build_ranker(prior, train, train_ranker(prior, train, seed))
            else:
                yield recurrent_futures.popleft().result()
        yield from (fit_baseline(train, lecture_count) for fit_baseline in BASELINES.values())

    ranks_by_split = []
    # Recurrent models dominate the run time and are too small for intra-op parallelism,
    # so they train concurrently, on one thread each.
    with (
        limit_torch_threads(1),
        limit_blas_threads(),
        ThreadPoolExecutor(get_memory_bound_thread_count()) as pool,
    ):
        try:
            recurrent_futures = deque(
                pool.submit(train_recurrent, vectors, train, valid, seed + index, stop_event)
                for index, (train, valid, _) in enumerate(splits)
                for vectors in lecture_vectors * models.count("recurrent")
            )
            for index, (train, _, test) in enumerate(splits):
                progress("Scoring", index, repeats)
                scorers = train_scorers(train, seed + index, recurrent_futures)
                ranks = rank_test_steps(
                    scorers, train, test, lecture_count, _MAX_TEST_STEPS, seed + index
                )
                ranks_by_split.append(list(ranks))
        finally:
            stop_event.set()
            pool.shutdown(cancel_futures=True)
    progress("Scoring", repeats, repeats)
    protocol = {
        "task": "recommend",
        "model": models[0],
        "split": "learners, 80/10/10",
        "folds": repeats,
        "seed": seed,
        "train_share": train_share,
        "candidates": lecture_count,
        "test_steps": sum(len(ranks[0][ALL_STEPS]) for ranks in ranks_by_split),
    }
    return [
        _aggregate_ranks(name, is_baseline, folds, protocol)
        for (name, is_baseline), *folds in zip(entries, *ranks_by_split, strict=True)
    ]


def _split_views(
    views: Views, seed: int, train_share: float, source: str
) -> tuple[Views, Views, Views]:
    train, valid, test = split_learners(views, seed)
    if not len(train):
        raise InputError(
            f"{source}: fewer than three learners have three views each. "
            "Add a views table (learner, lecture, time) to the catalogue and build again."
        )
    learners = np.arange(np.ceil(len(train) * train_share), dtype=int)
    return train.select_learners(learners), valid, test


def _aggregate_ranks(
    name: str, is_baseline: bool, folds: list[dict[str, Floats]], protocol: dict[str, Any]
) -> EvaluationResult:
    metrics = [compute_ranking_metrics(fold[ALL_STEPS]) for fold in folds]
    # A subset may have few steps in one split, so its ranks are pooled over the splits.
    pooled = {subset: np.concatenate([fold[subset] for fold in folds]) for subset in folds[0]}
    breakdown = {
        subset: {"steps": len(ranks)} | compute_ranking_metrics(ranks)
        for subset, ranks in pooled.items()
        if subset != ALL_STEPS and len(ranks)
    }
    return replace(aggregate_folds(name, is_baseline, metrics, protocol), breakdown=breakdown)
