"""Lazy construction of a graph's `HybridRetriever`."""

from threading import Lock

from encoders.retrieval.hybrid import HybridRetriever
from encoders.retrieval.search_index import load_search_index
from kg.graph import CourseGraph
from kg.table import EmbeddingTable
from kg.utils.progress import Progress, ignore_progress


class RetrieverLoader:
    """Loads the retriever once, also if several threads ask for it at the same time."""

    def __init__(self, graph: CourseGraph, table: EmbeddingTable, encoder: str | None) -> None:
        """`encoder` overrides the location of the table's text model."""
        self._graph, self._table, self._encoder = graph, table, encoder
        self._lock = Lock()
        self._retriever: HybridRetriever | None = None

    def warm_up(self, progress: Progress = ignore_progress) -> HybridRetriever:
        """Return the retriever, after loading the text model and the index on the first call."""
        with self._lock:
            if self._retriever is None:
                semantic = None
                if "pooling" in self._table.settings:  # the table was trained with text
                    from encoders.retrieval.semantic import SemanticScorer

                    semantic = SemanticScorer(self._graph, self._table, self._encoder)
                index = load_search_index(self._graph, progress)
                self._retriever = HybridRetriever(self._graph, index, semantic)
            return self._retriever
