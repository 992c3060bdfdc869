"""Ranking a graph's held-out edges, and planning the fine-tuning that then adds them."""

from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from encoders import distributed
from encoders.engine.edges import RankingTask, build_ranking_task
from encoders.engine.ranking import compute_filtered_ranks
from encoders.links.config import LINK_MODELS
from kg.graph import HELD_OUT_SPLITS, Graph, Split
from kg.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from encoders.links.reranking.records import RerankerPlan

_ALL_EDGE_EPOCH_RATIO = 0.2  # to the number of epochs before fine-tuning


def create_split_task(graph: Graph, split: Split) -> RankingTask:
    """Create the ranking task of a split. Test edges never filter the validation candidates."""
    known_edges = graph.edges if split == Split.TEST else graph.edges[graph.splits != Split.TEST]
    return build_ranking_task(graph, known_edges)


@dataclass(frozen=True)
class FineTuningPlan:
    """Further training, which adds the drawn splits of `graph` to its training edges."""

    graph: Graph
    reranking: RerankerPlan | None = None

    def get_identity(self) -> tuple[str, tuple[Split, ...]]:
        """Return what distinguishes this plan in a checkpoint key and between ranks."""
        return self.graph.fingerprint, self.graph.drawn_splits

    def build_stages(self, trained_epochs: int) -> list[tuple[Ints, int]]:
        """Return the edges and the epoch count of each stage.

        The added edges first get as many passes as the training edges had, repeated so that an
        epoch has about its usual size. Epochs on all edges then undo the drift of the others.
        """
        training_edges = self.graph.get_split_edges(Split.TRAIN)
        added_edges = self.graph.edges[np.isin(self.graph.splits, self.graph.drawn_splits)]
        epochs = ceil(trained_epochs / ceil(len(training_edges) / len(added_edges)))
        repeated_edges = np.tile(added_edges, (round(trained_epochs / epochs), 1))
        all_edges = np.concatenate([training_edges, added_edges])
        return [(repeated_edges, epochs), (all_edges, ceil(_ALL_EDGE_EPOCH_RATIO * trained_epochs))]

    def rank_held_out_edges(
        self, model: str, nodes: Floats, relations: Floats, biases: Floats | None, device: str
    ) -> dict[str, Floats]:
        """Rank each split that cannot be evaluated after fine-tuning, sharded over the ranks.

        A given validation split is one if the test split is added, as its filter omits test edges.
        The result also holds the arrays of `reranking`, which must be fitted before fine-tuning.
        """
        ranks = {}
        for split in HELD_OUT_SPLITS:
            edges = self.graph.get_split_edges(split)
            if len(edges) and split <= max(self.graph.drawn_splits):
                task = create_split_task(self.graph, split)
                shard = edges[distributed.get_shard_slice(len(edges))]
                shard_ranks = compute_filtered_ranks(
                    nodes, relations, *LINK_MODELS[model], task, shard, biases, device
                )
                ranks[split.name.lower()] = np.concatenate(
                    distributed.all_gather_arrays(shard_ranks)
                )
        if self.reranking:
            ranks |= self.reranking.fit_arrays(nodes, relations, biases, "test" in ranks)
        return ranks
