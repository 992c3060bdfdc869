"""What fitting a reranker adds to a table: its parameters, recorded ranks and settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from encoders.engine.config import Comparator, Operator
from encoders.links.reranking.adjacency import TripleSet
from encoders.links.reranking.candidates import create_scorer
from encoders.links.reranking.config import RERANKED_SUFFIX, RerankerConfig
from encoders.links.reranking.features import DIRECT_EDGE_FEATURES
from encoders.links.reranking.scoring import compute_encoded_ranks
from encoders.links.reranking.training import fit_reranker
from kg.graph import Graph, Split
from kg.utils.arrays import Floats
from kg.utils.progress import Progress

type Arrays = dict[str, NDArray[Any]]

_PARAMETER_PREFIX, _MRRS_KEY = "reranker/", "valid_mrrs"
_VARIANT_NAMES = "table", "without_direct_edges", "with_direct_edges"


@dataclass(frozen=True)
class RerankerPlan:
    """The fitting of a reranker on `graph`, for a table that has seen only its training edges."""

    graph: Graph
    scorer: tuple[Operator, Comparator]
    config: RerankerConfig
    seed: int
    progress: Progress

    def fit_arrays(
        self,
        nodes: Floats,
        relations: Floats,
        biases: Floats | None,
        ranks_test_edges: bool = False,
    ) -> Arrays:
        """Fit, and return named arrays that a checkpoint can store, for `split_arrays`.

        With `ranks_test_edges`, the finished reranker then ranks the test split.
        """
        graph, scorer = self.graph, create_scorer(self.scorer, nodes, relations, biases)
        if not (result := fit_reranker(graph, scorer, self.config, self.seed, self.progress)):
            return {}
        arrays = {_PARAMETER_PREFIX + name: array for name, array in vars(result.reranker).items()}
        arrays[_MRRS_KEY] = result.valid_mrrs
        if result.valid_ranks is not None:
            arrays["valid" + RERANKED_SUFFIX] = result.valid_ranks
        test_edges = graph.get_split_edges(Split.TEST)
        if ranks_test_edges and result.reranker.is_enabled and len(test_edges):
            true_triples = TripleSet(graph.edges, len(graph.ids), len(graph.relations))
            arrays["test" + RERANKED_SUFFIX] = compute_encoded_ranks(
                result.generator, result.reranker, test_edges, true_triples
            )
        return arrays

    @staticmethod
    def split_arrays(
        arrays: Mapping[str, NDArray[Any]],
    ) -> tuple[Arrays, Arrays | None, dict[str, Any]]:
        """Return the recorded ranks, the reranker's parameters if any, and its settings."""
        ranks = {
            name: array
            for name, array in arrays.items()
            if name != _MRRS_KEY and not name.startswith(_PARAMETER_PREFIX)
        }
        if _MRRS_KEY not in arrays:
            return ranks, None, {}
        parameters = {
            name.removeprefix(_PARAMETER_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(_PARAMETER_PREFIX)
        }
        is_enabled = len(parameters["networks"]) > 0
        uses_direct_edges = bool(parameters["feature_statistics"][-1, DIRECT_EDGE_FEATURES].any())
        summary = {
            "selected": _VARIANT_NAMES[is_enabled + uses_direct_edges],
            "rules": len(parameters["rule_keys"]),
            "valid_mrr": dict(
                zip(_VARIANT_NAMES, arrays[_MRRS_KEY].round(4).tolist(), strict=False)
            ),
        }
        return ranks, parameters, {"reranker": summary}
