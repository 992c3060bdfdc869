"""Cosines of a query with lectures and with excerpts, from the table's text model."""

from contextlib import nullcontext
from functools import lru_cache
from threading import Lock

import numpy as np

from encoders.retrieval.text_projection import TextProjection
from encoders.text.cpu.encoder import CpuEncoder
from encoders.text.windows import DEFINITION_TOKENS, TokenBudget
from kg.errors import InputError
from kg.graph import LECTURE, Graph
from kg.table import EmbeddingTable
from kg.utils.arrays import Floats, compute_row_norms

_BUDGET = TokenBudget(1, DEFINITION_TOKENS, spread=False)
_CACHED_VECTOR_COUNT = 20_000


class SemanticScorer:
    """Thread-safe. Vectors are cached in memory only, so no query reaches the disk."""

    def __init__(self, graph: Graph, table: EmbeddingTable, encoder: str | None = None) -> None:
        """Load the text model of `table`; `encoder` overrides its location."""
        nodes = np.arange(len(graph.ids))
        # Calibrating int8 takes longer than all that one search encodes.
        projection = TextProjection(graph, table, (nodes, nodes), encoder, allow_int8=False)
        self._encoder, backend = projection.encoder, projection.encoder.backend
        self._lock = nullcontext() if isinstance(backend, CpuEncoder) else Lock()
        self.encode_text = lru_cache(_CACHED_VECTOR_COUNT)(self._compute_vector)
        self._vectors = table.vectors[graph.get_node_slice(LECTURE), : table.semantic_dim]
        self._norms = np.maximum(compute_row_norms(self._vectors), 1e-12)
        self._is_text_space = projection.is_text_space(len(self.encode_text("lecture")))

    def encode_query(self, query: str) -> Floats | None:
        """Return the unit vector of `query`, or None if the model cannot read its language."""
        try:
            if not query.isascii():  # classifying a few ASCII words is slow and unreliable
                with self._lock:
                    self._encoder.require_readable([query], [query])
        except InputError:
            return None
        return self.encode_text(query)

    def score_lectures(self, query_vector: Floats) -> Floats:
        """Return each lecture's cosine; all 0 if the table's rows are not text embeddings."""
        if not self._is_text_space:
            return np.zeros(len(self._vectors), np.float32)
        cosines: Floats = np.vecdot(self._vectors, query_vector) / self._norms
        return cosines

    def _compute_vector(self, text: str) -> Floats:
        with self._lock:
            vector: Floats = self._encoder.backend.encode([text], _BUDGET)[0]
        return vector
