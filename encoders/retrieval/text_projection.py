"""Projection of new text into the vector space of a table."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from encoders.registry import load_table_method
from encoders.text.encoder import TextEncoder
from encoders.text.models import is_model_available
from kg.errors import InputError
from kg.graph import Graph
from kg.table import EmbeddingTable
from kg.utils.arrays import Floats, Ints, normalize_rows
from kg.utils.linalg import solve_ridge
from kg.utils.progress import Progress, ignore_progress

_MAX_REGRESSION_ANCHORS, _L2_STRENGTH = 3000, 0.03
_MAX_VERIFICATION_ANCHORS = 32


class TextProjection:
    """Encodes text with the table's encoder, and maps it to the table's semantic columns.

    Unless the table's method keeps those columns close to the text embeddings, the map is a ridge
    regression on `anchors`: nodes of `graph`, and their rows in `table`.
    """

    def __init__(
        self,
        graph: Graph,
        table: EmbeddingTable,
        anchors: tuple[Ints, Ints],
        encoder: str | None = None,
        progress: Progress = ignore_progress,
        allow_int8: bool = True,
    ) -> None:
        settings = table.settings
        self._graph, self._table, self._anchors, self._progress = graph, table, anchors, progress
        self.encoder = TextEncoder.from_graph(
            graph,
            encoder or settings.get("encoder"),
            as_in_paper=settings.get("pooling") == "chained",
            quantise=allow_int8 and settings.get("quantise", True),
        )
        self._method, self._min_cosine = load_table_method(table), None
        if "pooling" in settings:  # the table was trained with text
            self._min_cosine = self._method.get_min_text_cosine(table)
            self._require_same_encoder()

    def project_texts(self, texts: Sequence[str]) -> Floats:
        """Return the vectors of short texts, such as queries."""
        self.encoder.require_readable(texts, texts)
        budget = self.encoder.get_token_budget("", None)
        return self._map_to_table_space(self.encoder.encode(texts, budget))

    def project_nodes(self, nodes: Ints) -> Floats:
        """Return the vectors of `nodes`, which must be in ascending order."""
        graph, digests = self._graph, self._table.digests
        unseen_nodes = (
            nodes
            if digests is None
            else nodes[~np.isin(graph.compute_node_digests()[nodes], digests)]
        )
        self.encoder.require_readable(
            [graph.get_document(node) for node in unseen_nodes],
            [graph.ids[node] for node in unseen_nodes],
        )
        return self._map_to_table_space(self._encode_nodes(nodes))

    def is_text_space(self, text_dim: int) -> bool:
        """Return whether text embeddings of `text_dim` columns need no map to the table's space."""
        return self._min_cosine is not None and text_dim == self._table.semantic_dim

    def _encode_nodes(self, nodes: Ints) -> Floats:
        tokens = self._table.settings.get("tokens")
        return self.encoder.encode_graph(self._graph, tokens, self._progress, nodes)

    def _map_to_table_space(self, vectors: Floats) -> Floats:
        is_same_space = self.is_text_space(vectors.shape[1])
        return vectors if is_same_space else vectors @ self._projection_matrix

    def _require_same_encoder(self) -> None:
        """Raise InputError unless the encoder is the one that the table was trained with."""
        settings, encoder = self._table.settings, self.encoder
        if "encoder_checksum" in settings:
            is_same = settings["encoder_checksum"] == encoder.checksum
        else:
            is_same = settings["pooling"] == encoder.pooling and self._matches_without_checksum()
        if not is_same:
            raise InputError(
                f"{encoder.model.name}: is not the text model that the table was trained with "
                f"({settings['encoder']}), or has changed since. Set the encoder to a copy of that "
                "model, or run kg pretrain again."
            )

    def _matches_without_checksum(self) -> bool:
        """Compare the encoder with the table's rows, and with the model that the table names."""
        table, recorded_name = self._table, self._table.settings["encoder"]
        is_projected = "dim" in table.settings.get("given", ["dim"])
        has_exact_rows = self._method.has_exact_text_vectors and not is_projected
        if recorded_name == self.encoder.model.name:
            if not Path(recorded_name).is_dir():  # a hub model, which is not edited locally
                return True
        elif not has_exact_rows and is_model_available(recorded_name):
            return TextEncoder(recorded_name).checksum == self.encoder.checksum
        if self._min_cosine is None:
            return True
        nodes, rows = self._sample_anchors(_MAX_VERIFICATION_ANCHORS)
        vectors = self._encode_nodes(nodes)
        if vectors.shape[1] != table.semantic_dim:
            return is_projected
        cosines = np.vecdot(vectors, normalize_rows(table.vectors[rows, : table.semantic_dim]))
        return bool(np.median(cosines) > self._min_cosine)

    def _sample_anchors(self, max_count: int) -> tuple[Ints, Ints]:
        """Return at most `max_count` evenly spaced anchors that have text: nodes and rows."""
        graph, (nodes, rows) = self._graph, self._anchors
        has_text = np.array([bool(graph.names[node] or graph.texts[node]) for node in nodes], bool)
        if not has_text.any():
            raise InputError("Cannot project text into the table: none of its nodes has text.")
        indices = np.flatnonzero(has_text)[:: 1 + has_text.sum() // max_count]
        return nodes[indices], rows[indices]

    @cached_property
    def _projection_matrix(self) -> Floats:
        nodes, rows = self._sample_anchors(_MAX_REGRESSION_ANCHORS)
        features = self._encode_nodes(nodes).astype(float)
        targets = self._table.vectors[rows, : self._table.semantic_dim]
        return solve_ridge(features, targets, _L2_STRENGTH).astype(np.float32)
