"""The models that ``kg evaluate prerequisites`` can score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, get_args

from kg.errors import InputError
from kg.graph import CONCEPT, Graph
from kg.pair_splits import Fold
from kg.table import EmbeddingTable
from kg.utils.arrays import Floats
from kg.utils.progress import Progress

type ModelName = Literal["siamese", "linear", "default", "label-free", "afs-mfs"]
# (fold, seed) -> (scores of the test pairs, decision threshold)
type FoldScorer = Callable[[Fold, int], tuple[Floats, float]]


@dataclass(frozen=True, eq=False)
class PairModel:
    """A named scorer, with its additional protocol entries."""

    name: str
    score: FoldScorer
    protocol: dict[str, Any] = field(default_factory=dict)


def build_pair_models(
    model: ModelName,
    graph: Graph,
    tables: Sequence[tuple[str, EmbeddingTable]],
    encoder: str | None,
    progress: Progress,
) -> list[PairModel]:
    """Return `model` for each of `tables`; AFs+MFs reads no table, so it is returned once."""
    if model not in (names := get_args(ModelName.__value__)):
        raise InputError(f"model must be one of {', '.join(names)}, got {model!r}.")
    if model != "afs-mfs":
        if encoder:
            raise InputError(
                f"encoder applies only to model 'afs-mfs', got {model!r}. Omit encoder."
            )
        return [PairModel(name, _build_scorer(model, graph, table)) for name, table in tables]
    from encoders.prerequisites.afs_mfs import AfsMfs

    afs_mfs = AfsMfs(graph, encoder, progress)
    return [PairModel("AFs+MFs", afs_mfs, afs_mfs.protocol)]


def _build_scorer(model: ModelName, graph: Graph, table: EmbeddingTable) -> FoldScorer:
    if model == "siamese":
        from encoders.prerequisites.siamese_head import score_with_siamese_head

        return partial(score_with_siamese_head, table.get_type_vectors(CONCEPT))
    if model == "linear":
        from encoders.prerequisites.linear_head import score_with_linear_head

        return partial(score_with_linear_head, table.get_type_vectors(CONCEPT))
    from encoders.prerequisites.corrections import fit_prerequisite_model
    from encoders.prerequisites.features import PairFeatureExtractor

    features = PairFeatureExtractor.from_table(graph, table)

    def score_fold(fold: Fold, seed: int) -> tuple[Floats, float]:
        labels = fold.train if model == "default" else fold.train[:0]
        return fit_prerequisite_model(features, labels, seed)(fold.test[:, :2]), 0.5

    return score_fold
