"""``kg evaluate prerequisites``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from encoders.metrics import compute_classification_metrics
from encoders.prerequisites.baselines import score_all_positive, score_by_complexity
from kg.errors import InputError
from kg.graph import Graph
from kg.io.files import PathLike
from kg.pair_splits import (
    PairSplit,
    add_sampled_negatives,
    build_transfer_fold,
    cross_validation,
    expanded,
)
from kg.readers.tabular.labels import Labels
from kg.utils.arrays import Ints
from kg.utils.progress import Progress, ignore_progress
from pipelines.evaluate.pair_models import ModelName, PairModel, build_pair_models
from pipelines.evaluate.results import EvaluationResult, aggregate_folds
from pipelines.inputs import (
    GraphLike,
    TablesLike,
    get_display_name,
    resolve_graph,
    resolve_labels,
    resolve_named_tables,
)

_TRANSFER_SEEDS = 5


def evaluate_prerequisites(
    graph: GraphLike,
    tables: TablesLike,
    *,
    labels: PathLike | None = None,
    split: PairSplit = "pairs",
    model: ModelName = "siamese",
    encoder: str | None = None,
    expand: bool = False,
    train_labels: Sequence[PathLike] = (),
    repeats: int = 1,
    train_share: float = 1.0,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> list[EvaluationResult]:
    """Cross-validate a prerequisite model with each table.

    `labels` overrides the graph's labels. With `train_labels`, the model is trained only on those
    files and tested on all of `labels`. `expand` augments each fold's training pairs with implied
    pairs. `encoder` is the text model of AFs+MFs, which reads no table.
    """
    source, graph = str(labels or get_display_name(graph)), resolve_graph(graph)
    named_tables = resolve_named_tables(tables, graph)
    test_labels = _load_labels(graph, labels, source)
    transfer_labels = [_load_labels(graph, path, str(path)) for path in train_labels]
    rows = _ensure_negatives(test_labels.rows, seed)
    if transfer_labels and (split != "pairs" or train_share != 1):
        raise InputError(
            f"train_labels defines its own split, so split and train_share must be omitted, "
            f"got split={split!r} and train_share={train_share}."
        )
    if transfer_labels:
        domains = [_ensure_negatives(label_set.rows, seed) for label_set in transfer_labels]
        folds = build_transfer_fold(domains, rows, seed) * _TRANSFER_SEEDS * repeats
    else:
        folds = cross_validation(rows, split, seed, repeats, train_share)
    if not folds:
        raise InputError(
            f"{source}: {len(test_labels.rows):,} usable labels are too few for a fold with "
            "both classes in train and test. Label more pairs, or choose another split."
        )
    if expand:
        folds = [expanded(fold) for fold in folds]
    protocol = {
        "task": "prerequisites",
        "model": model,
        "expanded": expand,
        "split": "other domains" if transfer_labels else split,
        "folds": len(folds),
        "seed": seed,
        "train_share": train_share,
        "pairs": len(rows),
        "positives": int(rows[:, 2].sum()),
        "sampled_negatives": len(rows) - len(test_labels.rows),
        "skipped_labels": sum(
            label_set.unknown_row_count for label_set in (test_labels, *transfer_labels)
        ),
        "notes": [
            note for label_set in (test_labels, *transfer_labels) for note in label_set.warnings
        ],
    }

    if model == "default" and all(
        label_set.rows[:, 2].all() for label_set in transfer_labels or [test_labels]
    ):
        # This model samples its own negatives. Ours include reversed positives, which leak labels.
        folds = [replace(fold, train=fold.train[fold.train[:, 2] == 1]) for fold in folds]
    models = build_pair_models(model, graph, named_tables, encoder, progress)
    baselines = [PairModel("always yes", score_all_positive)]
    if graph.complexity is not None and np.isfinite(graph.complexity).any():
        scorer = partial(score_by_complexity, graph.complexity)
        baselines.append(PairModel("complexity alone", scorer))
    results = []
    for entry in (*models, *baselines):
        metrics, is_baseline = [], entry in baselines
        for index, fold in enumerate(folds):
            scores, threshold = entry.score(fold, seed + index)
            metrics.append(compute_classification_metrics(fold.test[:, 2], scores, threshold))
            if not is_baseline:
                progress(f"Scoring {entry.name}", index + 1, len(folds))
        results.append(aggregate_folds(entry.name, is_baseline, metrics, protocol | entry.protocol))
    return results


def _load_labels(graph: Graph, path: PathLike | None, source: str) -> Labels:
    labels = resolve_labels(path, graph, source)
    if not labels.rows[:, 2].any():
        raise InputError(
            f"{source}: expected at least one positive label between the graph's concepts, got 0"
            + "".join(f"; {note}" for note in labels.warnings)
            + ". Set labels to a file with the columns prerequisite and concept, as concept ids."
        )
    return labels


def _ensure_negatives(rows: Ints, seed: int) -> Ints:
    return add_sampled_negatives(rows, seed) if rows[:, 2].all() else rows
