"""Ranking and binary classification metrics."""

import numpy as np

from kg.utils.arrays import Floats, Ints


def compute_mean_ranks(scores: Floats, targets: Ints) -> Floats:
    """Rank column ``targets[i]`` within each row i of `scores`. Ties get their mean rank."""
    target_scores = scores[np.arange(len(scores)), targets, None]
    return (scores > target_scores).sum(axis=1) + ((scores == target_scores).sum(axis=1) + 1) / 2


def compute_ranking_metrics(ranks: Floats) -> dict[str, float]:
    """Compute MRR, mean rank, hits@k and nDCG@10 from the rank of one target per query."""
    return {
        "mrr": float(np.mean(1 / ranks)),
        "mean_rank": float(np.mean(ranks)),
        **{f"hits@{k}": float(np.mean(ranks <= k)) for k in (1, 3, 10)},
        "ndcg@10": float(np.mean((ranks <= 10) / np.log2(ranks + 1))),
    }


def compute_classification_metrics(
    labels: Ints, scores: Floats, threshold: float
) -> dict[str, float]:
    """Compute precision, recall and F1 of the positive class, macro F1 and ROC AUC."""
    from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, scores >= threshold, labels=[0, 1], average=None, zero_division=0
    )
    return {
        "precision": float(precision[1]),
        "recall": float(recall[1]),
        "f1": float(f1[1]),
        "macro_f1": float(f1.mean()),
        "auc": float(roc_auc_score(labels, scores)),
    }


def find_best_threshold(labels: Ints, scores: Floats) -> float:
    """Find the threshold with the highest F1, halfway between two consecutive scores."""
    values, value_indices = np.unique(scores, return_inverse=True)
    predicted_positives = np.cumsum(np.bincount(value_indices)[::-1])[::-1]
    true_positives = np.cumsum(np.bincount(value_indices, labels)[::-1])[::-1]
    best_index = int(np.argmax(true_positives / (predicted_positives + labels.sum())))
    return (
        (float(values[best_index - 1]) + float(values[best_index])) / 2 if best_index else -np.inf
    )
