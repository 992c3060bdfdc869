"""The catalogues that commands are timed on, and what is asked of each."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.generate import generate_catalogue
from kg import sample
from kg.graph import CONCEPT, LECTURE, Graph
from kg.graph_file import load_graph
from pipelines.build import build

GENERATED = {"0.1x": 0.1, "1x": 1.0}
SHORT_TEXTS = {"0.1x short": 0.1, "1x short": 1.0, "10x short": 10.0}
CATALOGUES = ["demo", "openstax", "mars", *GENERATED, *SHORT_TEXTS, "exports"]
# The largest of each kind.
EXPORTS = (
    "olx/demo-test-course.tar.gz",
    "cartridge/ally-workshop.imscc",
    "moodle/intro_to_stats.mbz",
    "subtitles/nyu-deep-learning-sbv.tar.gz",
    "cnxml/osbooks-calculus-bundle.tar.xz",
    "logs/xapi-statements.json.gz",
)
_SHORT_WORDS, _LEARNERS, _NEW_LECTURES, _LABELS = 140, 1000, 20, 4000


@dataclass(frozen=True)
class Workload:
    """Paths, and the nodes to ask about."""

    source: str
    later_graph: str  # with one more course
    labels: str | None
    views: str | None  # histories to continue
    lectures: list[str]
    concepts: list[str]

    @classmethod
    def read(cls, directory: Path) -> Workload:
        return cls(**json.loads((directory / "workload.json").read_text()))


def prepare_source(data: Path, name: str, directory: Path) -> Path:
    if name in GENERATED:
        return generate_catalogue(directory / "catalogue", GENERATED[name])
    if name in SHORT_TEXTS:
        return generate_catalogue(directory / "catalogue", SHORT_TEXTS[name], _SHORT_WORDS)
    return sample.FOLDER if name == "demo" else data / name


def prepare_workload(data: Path, name: str, source: Path, graph_path: Path) -> Workload:
    """Write the other inputs beside the graph."""
    graph, directory = load_graph(graph_path), graph_path.parent
    build([source, _write_new_course(graph, directory)], directory / "later.h5")
    labels = {
        "demo": sample.FOLDER / "prerequisites.csv",
        "openstax": data / "al-cpl" / "physics" / "prerequisites.csv",
    }.get(name) or (name in GENERATED and _write_synthetic_labels(graph, directory))
    lectures, concepts = (graph.ids[graph.get_node_slice(kind)] for kind in (LECTURE, CONCEPT))
    workload = Workload(
        str(source),
        str(directory / "later.h5"),
        str(labels) if labels else None,
        _write_histories(graph, directory),
        [f"lecture:{id_}" for id_ in lectures[len(lectures) // 2 :][:2]],
        concepts[len(concepts) // 2 :][:2] if labels else [],
    )
    (directory / "workload.json").write_text(json.dumps(asdict(workload)))
    return workload


def _write_new_course(graph: Graph, directory: Path) -> Path:
    texts = [f"Revision. {text}" for text in graph.get_documents(LECTURE)[-_NEW_LECTURES:]]
    ids = [f"revision-{number}" for number in range(len(texts))]
    path = directory / "new" / "lectures.parquet"
    path.parent.mkdir()
    pl.DataFrame({"id": ids, "course": "revision", "title": ids, "text": texts}).write_parquet(path)
    return path


def _write_synthetic_labels(graph: Graph, directory: Path) -> Path:
    """Write pairs of generated concepts on one topic; the earlier one is the prerequisite."""
    rng, ids = np.random.default_rng(0), pl.Series(graph.ids[graph.get_node_slice(CONCEPT)])
    first = rng.integers(50, 550, _LABELS)
    step = rng.integers(1, 50, _LABELS) * rng.choice([-1, 1], _LABELS)
    rows = {"prerequisite": ids[first], "concept": ids[first + step], "label": (step > 0) * 1}
    pl.DataFrame(rows).unique(maintain_order=True).write_csv(directory / "labels.csv")
    return directory / "labels.csv"


def _write_histories(graph: Graph, directory: Path) -> str | None:
    views = graph.curriculum.views
    if not len(views):
        return None
    views = views.select_learners(np.arange(min(len(views), _LEARNERS)))
    learners = np.repeat(np.arange(len(views)), np.diff(views.offsets))
    lectures = pl.Series(graph.ids[graph.get_node_slice(LECTURE)])[views.lectures]
    pl.DataFrame({"learner": learners, "lecture": lectures}).write_csv(directory / "histories.csv")
    return str(directory / "histories.csv")
