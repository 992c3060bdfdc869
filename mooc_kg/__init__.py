"""The public API of mooc-kg: build a graph, pretrain embeddings, query, evaluate and export.

Each name is imported on first use, so that vector and neighbour queries do not import torch.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mooc_kg.shadowing import resolve_packages

resolve_packages()

from kg import __version__, sample  # noqa: E402
from kg.errors import InputError, TrainingError  # noqa: E402
from kg.utils import forks  # noqa: E402, F401 (registers the fork handlers)

if TYPE_CHECKING:
    from encoders.distributed import joined
    from encoders.link_scorer import LinkScorer
    from encoders.moocrep.gnn import GraphEncoder as GraphEncoder
    from encoders.prerequisites.afs_mfs import AfsMfs
    from kg.exports.pyg import read_pyg
    from kg.graph import CourseGraph, Graph
    from kg.graph_file import load_graph
    from kg.mining.corpus import Lecture
    from kg.mining.ranking import ranked_concepts
    from kg.pair_splits import cross_validation, expanded
    from kg.table import EmbeddingTable, load_table, save_table
    from kg.training_history import EpochRecord
    from mooc_kg.embeddings import Embeddings, load
    from mooc_kg.frames import build
    from mooc_kg.training import pretrain
    from pipelines.evaluate.links import evaluate_links
    from pipelines.evaluate.prerequisites import evaluate_prerequisites
    from pipelines.evaluate.recommend import evaluate_recommend
    from pipelines.evaluate.results import EvaluationResult
    from pipelines.evaluate.update import evaluate_update
    from pipelines.export import export
    from pipelines.pretrain import recorded_options
    from pipelines.recommend import Recommender
    from pipelines.report.writer import Report

_MODULE_BY_NAME = {
    "joined": "encoders.distributed",
    "LinkScorer": "encoders.link_scorer",
    "GraphEncoder": "encoders.moocrep.gnn",
    "AfsMfs": "encoders.prerequisites.afs_mfs",
    "read_pyg": "kg.exports.pyg",
    "CourseGraph": "kg.graph",
    "Graph": "kg.graph",
    "load_graph": "kg.graph_file",
    "Lecture": "kg.mining.corpus",
    "ranked_concepts": "kg.mining.ranking",
    "cross_validation": "kg.pair_splits",
    "expanded": "kg.pair_splits",
    "EmbeddingTable": "kg.table",
    "load_table": "kg.table",
    "save_table": "kg.table",
    "EpochRecord": "kg.training_history",
    "Embeddings": "mooc_kg.embeddings",
    "load": "mooc_kg.embeddings",
    "build": "mooc_kg.frames",
    "pretrain": "mooc_kg.training",
    "evaluate_links": "pipelines.evaluate.links",
    "evaluate_prerequisites": "pipelines.evaluate.prerequisites",
    "evaluate_recommend": "pipelines.evaluate.recommend",
    "EvaluationResult": "pipelines.evaluate.results",
    "evaluate_update": "pipelines.evaluate.update",
    "export": "pipelines.export",
    "recorded_options": "pipelines.pretrain",
    "Recommender": "pipelines.recommend",
    "Report": "pipelines.report.writer",
}
# GraphEncoder needs the optional torch-geometric, so ``import *`` omits it.
__all__ = [
    "AfsMfs",
    "CourseGraph",
    "EmbeddingTable",
    "Embeddings",
    "EpochRecord",
    "EvaluationResult",
    "Graph",
    "InputError",
    "Lecture",
    "LinkScorer",
    "Recommender",
    "Report",
    "TrainingError",
    "__version__",
    "build",
    "cross_validation",
    "evaluate_links",
    "evaluate_prerequisites",
    "evaluate_recommend",
    "evaluate_update",
    "expanded",
    "export",
    "joined",
    "load",
    "load_graph",
    "load_table",
    "pretrain",
    "ranked_concepts",
    "read_pyg",
    "recorded_options",
    "sample",
    "save_table",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULE_BY_NAME})
