"""``kg demo``: the full pipeline on the sample catalogue."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kg import sample
from kg.graph import Graph
from kg.io.atomic import translate_write_errors
from kg.io.files import PathLike
from kg.io.scratch import create_scratch_directory
from kg.utils.progress import Progress, ignore_progress
from pipelines.build import build
from pipelines.context import QueryContext
from pipelines.evaluate.prerequisites import evaluate_prerequisites
from pipelines.evaluate.recommend import evaluate_recommend
from pipelines.evaluate.results import EvaluationResult
from pipelines.matches import Match
from pipelines.paths import PathStep, find_path
from pipelines.prerequisites.queries import PrerequisiteQueries
from pipelines.pretrain import pretrain
from pipelines.recommend import Recommender
from pipelines.report.writer import Report, write_report

GOAL_CONCEPT, KNOWN_CONCEPTS = "gradient descent", ("derivative", "vector")
HISTORY = ("calculus-1", "calculus-2")
TOP_K = 4


@dataclass(frozen=True)
class DemoResult:
    """The demo's outputs and query results."""

    directory: Path
    graph: Graph
    similar: list[Match]  # to GOAL_CONCEPT
    complexity: float  # of GOAL_CONCEPT; high means basic
    prerequisites: pl.DataFrame  # direct prerequisites of GOAL_CONCEPT
    path: list[PathStep]  # from KNOWN_CONCEPTS to GOAL_CONCEPT
    next_lectures: list[Match]  # after HISTORY
    scores: dict[str, list[EvaluationResult]]  # by task
    report: Report


def run_demo(
    output: PathLike = "kg-demo",
    encoder: str | None = None,
    progress: Progress = ignore_progress,
    *,
    force: bool = False,
) -> DemoResult:
    """Build, pretrain, query, evaluate and report. Files are written to the directory `output`."""
    directory = Path(output)
    graph = build(sample.FOLDER, directory / "graph.h5", force=force)
    if not (directory / "catalogue").exists():  # an earlier copy may hold the user's edits
        _copy_sample(directory / "catalogue")
    options: dict[str, Any] = {"encoder": encoder} if encoder else {}
    table = pretrain(graph, directory / "table.h5", force=force, progress=progress, **options)

    context = QueryContext(graph, table)
    similarity, prerequisites = context.similarity, context.get_prerequisites()
    goal = context.get_node_finder()(GOAL_CONCEPT)
    report_path = directory / "report.html"
    return DemoResult(
        directory,
        graph,
        similarity.build_matches(similarity.query_nodes(np.array([goal]), TOP_K)),
        float(context.course_graph.complexity[goal]),
        PrerequisiteQueries(prerequisites).get_direct_pairs().filter(concept=GOAL_CONCEPT),
        find_path(context, prerequisites, GOAL_CONCEPT, KNOWN_CONCEPTS),
        Recommender(graph, table).after(HISTORY, TOP_K),
        {
            "prerequisites": evaluate_prerequisites(graph, table, progress=progress),
            "recommend": evaluate_recommend(graph, table, progress=progress),
        },
        write_report(graph, table, report_path, force=force, progress=progress, context=context),
    )


def _copy_sample(directory: Path) -> None:
    with translate_write_errors(directory), create_scratch_directory(directory.parent) as scratch:
        (staging := scratch / directory.name).mkdir()
        for path in sample.FOLDER.glob("[!_]*"):
            shutil.copyfile(path, staging / path.name)
        staging.rename(directory)
