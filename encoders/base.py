"""The protocol of an embedding method: config, fit, fold-in, text projection and scoring.

``kg pretrain`` imports every method's module to list its options. Such a module therefore
imports numpy, numba and torch only inside functions.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from encoders.engine.config import Comparator, Operator

if TYPE_CHECKING:
    from encoders.checkpoint import Checkpoint
    from encoders.context import FoldInContext, TrainingContext
    from encoders.engine.edges import RankingTask
    from kg.ontology.matches import MeaningMatches
    from kg.table import EmbeddingTable
    from kg.training_history import EpochRecord
    from kg.utils.arrays import Floats, Ints

type EdgeSelection = Literal["train", "all"]


@dataclass(frozen=True)
class TrainingResult:
    """The parameters that a method trained, and the settings to record with them."""

    vectors: Floats  # float32, shape (node count, dim)
    settings: dict[str, Any]
    relation_vectors: Floats | None = None  # forward relations, then inverse relations
    biases: Floats | None = None
    checkpoint: Checkpoint | None = None  # removed after the table is saved
    held_out_ranks: dict[str, Floats] = field(default_factory=dict)  # from before fine-tuning
    ontology_matches: MeaningMatches | None = None
    reranker: dict[str, Any] | None = None  # the arrays of `EmbeddingTable.reranker`
    history: tuple[EpochRecord, ...] = ()


class EmbeddingMethod(Protocol):
    """A value of ``method``. A subclass sets `config_classes` and implements `fit`."""

    name: str
    # Dataclasses whose `Hyperparameter` fields are the method's options.
    config_classes: ClassVar[tuple[type, ...]]
    # None if the method reads no edges. With "train", `fit` also runs `context.fine_tuning`.
    default_edges: ClassVar[EdgeSelection | None] = None
    # Options that depend on the graph unless they are given, so a repeated run infers them again.
    inferred_options: ClassVar[tuple[str, ...]] = ("dim",)
    is_distributed: ClassVar[bool] = True  # if false, `fit` runs on rank 0 only
    reports_epochs: ClassVar[bool] = False  # `fit` calls `context.callback`
    has_exact_text_vectors: ClassVar[bool] = False  # the rows are unmodified text embeddings

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def fit(self, context: TrainingContext) -> TrainingResult:
        """Train a vector for each node of `context.graph`."""

    def fold_in(self, context: FoldInContext) -> tuple[Floats, Floats | None]:
        """Return the vectors and biases of `context.stale_nodes`, with all other rows frozen.

        By default, a node with new text is initialized again and nothing is trained.
        """
        context.initialize_rows(context.vectors, context.new_text_nodes)
        return context.vectors[context.stale_nodes], None

    def get_min_text_cosine(self, table: EmbeddingTable) -> float | None:
        """Return a lower bound on the median cosine between rows and their text embeddings.

        None means that the rows are in another space, so text projection fits a linear map.
        """
        return None

    def get_scorer(self) -> tuple[Operator, Comparator]:
        """Return the operator and the comparator that score a triple."""
        return Operator.IDENTITY, Comparator.COSINE

    def compute_ranks(
        self, table: EmbeddingTable, task: RankingTask, edges: Ints, device: str
    ) -> Floats:
        """Return the filtered ranks of the heads and tails of `edges`, of shape (len(edges), 2)."""
        import numpy as np

        from encoders.engine.ranking import compute_filtered_ranks

        relations = table.relation_vectors
        if relations is None:
            relations = np.zeros((2 * len(task.directed), table.vectors.shape[1]), np.float32)
        return compute_filtered_ranks(
            table.vectors, relations, *self.get_scorer(), task, edges, table.biases, device
        )
