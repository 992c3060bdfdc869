"""The embedding methods by name. Each is imported on first use."""

from __future__ import annotations

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from encoders.base import EmbeddingMethod, TrainingResult
from encoders.links.config import LINK_MODELS, select_default_model
from encoders.options import Hyperparameter, collect_options
from kg.errors import InputError

if TYPE_CHECKING:
    from encoders.context import TrainingContext
    from kg.graph import Graph
    from kg.table import EmbeddingTable

METHODS = {
    "moocrep": "encoders.moocrep.method:MoocrepMethod",
    "gnn": "encoders.moocrep.method:GnnMethod",
    **dict.fromkeys(LINK_MODELS, "encoders.links.method:LinkMethod"),
    "pbg": "encoders.pbg.method:PbgMethod",
    "word2vec": "encoders.baselines.methods:Word2VecMethod",
    "doc2vec": "encoders.baselines.methods:Doc2VecMethod",
    "bert": "encoders.baselines.methods:BertMethod",
    "random": "encoders.baselines.methods:RandomMethod",
}


class _UnregisteredMethod(EmbeddingMethod):
    """The default behavior, for a table that other code wrote."""

    config_classes = ()

    def fit(self, context: TrainingContext) -> TrainingResult:
        raise InputError(f"Cannot train the unregistered method {self.name!r}.")


def load_method(name: str) -> EmbeddingMethod:
    """Import and instantiate the method that is registered as `name`."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose one of {', '.join(METHODS)}.")
    return resolve_name(METHODS[name])(name)


def load_table_method(table: EmbeddingTable) -> EmbeddingMethod:
    """Return the method of `table`. Only relation vectors require a registered method."""
    if table.method in METHODS or table.relation_vectors is not None:
        return load_method(table.method)
    return _UnregisteredMethod(table.method)


def collect_all_options() -> dict[str, Hyperparameter]:
    """Return the options of all methods by name, in registration order."""
    classes = (cls for name in METHODS for cls in load_method(name).config_classes)
    return collect_options(dict.fromkeys(classes))


def select_default_method(graph: Graph, options: Mapping[str, Any]) -> str:
    """Return the name of the method to use if none is given."""
    if options.get("preset") == "pbg":
        return "transe"
    return "moocrep" if graph.curriculum else select_default_model(len(graph.ids), len(graph.edges))
