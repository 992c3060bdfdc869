"""A link model as a torch module, for scoring and fine-tuning in other programs."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from encoders.engine.torch.step import apply_operator, compute_scores
from encoders.hardware import to_numpy
from encoders.registry import load_table_method
from kg.table import EmbeddingTable, get_library_versions
from kg.utils.arrays import Floats

_MIN_SQUARED_DISTANCE = 1e-12  # keeps the gradient of the square root finite
_STALE_SETTINGS = ("valid_mrr", "reranker")


class LinkScorer(nn.Module):
    """Scores triples as ``kg evaluate links`` does, with a trainable copy of a table's parameters.

    Nodes are indices into `table.ids`, and relations into `table.relations`, as in `Graph.edges`.
    """

    def __init__(self, table: EmbeddingTable) -> None:
        super().__init__()
        vectors = torch.tensor(table.vectors), torch.tensor(table.require_relation_vectors())
        self.nodes, self.relations = (
            nn.Embedding.from_pretrained(weight, freeze=False) for weight in vectors
        )
        self.biases = None if table.biases is None else nn.Parameter(torch.tensor(table.biases))
        self._operator, self._comparator = load_table_method(table).get_scorer()
        self._table = table

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """Score each of `tails` as the answer to (head, relation, ?). Arguments are broadcast."""
        heads, relations, tails = torch.broadcast_tensors(heads, relations, tails)
        return self.score_tails(heads, relations, tails[..., None])[..., 0]

    def score_tails(
        self, heads: Tensor, relations: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """Return scores of shape (batch, candidate count) for the queries (head, relation, ?).

        `candidates` has shape (count,) or (batch, count). By default, they are all nodes.
        """
        return self._score_candidates(heads, relations, candidates)

    def score_heads(
        self, tails: Tensor, relations: Tensor, candidates: Tensor | None = None
    ) -> Tensor:
        """Return the same as `score_tails` for (?, relation, tail), with the inverse vectors."""
        return self._score_candidates(tails, relations + len(self._table.relations), candidates)

    def to_table(self) -> EmbeddingTable:
        """Return a table with a copy of the parameters, and nothing fitted to the earlier ones."""

        def copy_to_array(parameter: Tensor) -> Floats:
            return to_numpy(parameter.float()).copy()

        settings = self._table.settings
        return replace(
            self._table,
            vectors=copy_to_array(self.nodes.weight),
            relation_vectors=copy_to_array(self.relations.weight),
            biases=None if self.biases is None else copy_to_array(self.biases),
            settings={name: settings[name] for name in settings if name not in _STALE_SETTINGS}
            | {"modified_in_torch": True},
            versions=get_library_versions(),
            recorded_ranks=None,
            reranker=None,
        )

    def _score_candidates(self, anchors: Tensor, rows: Tensor, candidates: Tensor | None) -> Tensor:
        queries = apply_operator(self._operator, self.nodes(anchors), self.relations(rows))
        vectors = self.nodes.weight if candidates is None else self.nodes(candidates)
        scores = compute_scores(
            self._comparator, queries[..., None, :], vectors, _MIN_SQUARED_DISTANCE
        )[..., 0, :]
        if self.biases is None:
            return scores
        return scores + (self.biases if candidates is None else self.biases[candidates])
