"""The study of AFs+MFs: its baselines, its halves, the words read and each feature group.

Scores are kept in the output directory, so a second run does only what is missing.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from benchmarks.studies import afs_mfs_baselines as baselines
from benchmarks.studies.afs_mfs_plan import (
    DOMAINS,
    LANGUAGES,
    VARIANTS,
    StudyCell,
    StudyRow,
    plan_tables,
)
from encoders.metrics import compute_classification_metrics
from encoders.prerequisites.afs_mfs import AfsMfs
from encoders.prerequisites.manual_features import FEATURES, ManualFeatures
from kg.graph import Graph
from kg.io.atomic import write_atomically
from kg.pair_splits import Fold, cross_validation, expanded
from kg.utils.arrays import Floats
from pipelines.build import build
from pipelines.evaluate.results import aggregate_folds

Model = Callable[[Fold, int], tuple[Floats, float]]
Record = dict[str, Any]


class Study:
    """Scores cells, and keeps each one's result in a directory."""

    def __init__(self, data: Path, workload: Path, encoder: str | None = None) -> None:
        self._data, self._work, self._encoder = data, workload, encoder
        self._graph = cache(self._build_graph)

    def get_result(self, cell: StudyCell, compute: bool = True) -> Record | None:
        """Return the cell's cached result, or compute it if that is allowed."""
        path = self._work / f"{' '.join(map(str, cell))}.json"
        if compute and not path.exists():
            record = json.dumps(self._score_cell(cell))
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(record)
            print("scored", *cell, flush=True)
        return json.loads(path.read_text()) if path.exists() else None

    def _build_graph(self, data: str, domain: str) -> Graph:
        return build(self._data / data / domain, self._work / f"{data} {domain}.h5")

    def _score_cell(self, cell: StudyCell) -> Record:
        graph = self._graph(cell.data, cell.domain)
        model, protocol = self._create_model(cell, graph)
        labels = graph.curriculum.prerequisites
        folds = cross_validation(labels, cell.split, seed=0, train_share=cell.share)
        if cell.expanded:
            folds = [expanded(fold) for fold in folds]
        scored = [
            compute_classification_metrics(fold.test[:, 2], *model(fold, seed))
            for seed, fold in enumerate(folds)
        ]
        protocol |= {"training_pairs": fmean(len(fold.train) for fold in folds)}
        return asdict(aggregate_folds(cell.model, cell.model not in VARIANTS, scored, protocol))

    def _create_model(self, cell: StudyCell, graph: Graph) -> tuple[Model, Record]:
        if cell.model in VARIANTS:
            model = AfsMfs(graph, self._encoder, k=cell.k, **VARIANTS[cell.model])
            return model, model.protocol
        if cell.model == "neural baseline":
            manual = ManualFeatures(graph)
            return partial(baselines.create_neural_scorer, manual), {
                "absent_features": manual.absent_features
            }
        if cell.model == "always yes":
            return lambda fold, _: (np.ones(len(fold.test)), 0.0), {}
        if cell.model in ("RefD, equal", "RefD, TF-IDF"):
            return partial(
                baselines.create_threshold_scorer,
                baselines.compute_refd(graph, "IDF" in cell.model),
            ), {}
        liangs = baselines.read_liang_features(
            graph,
            self._data / cell.data / cell.domain / "prerequisites.csv",
            self._data / "al-cpl-extras" / cell.domain / "features.svmlight.gz",
        )
        if cell.model in baselines.CLASSIFIERS:
            return partial(baselines.create_classifier_scorer, cell.model, liangs), {}
        return partial(
            baselines.create_threshold_scorer, lambda p: liangs(p)[:, baselines.LIANGS_REFD]
        ), {}


def format_table(rows: list[StudyRow], results: Mapping[StudyCell, Record | None]) -> str:
    """Return the F1 by domain with its 95% interval, and the published figures."""
    lines = []
    for row in rows:
        cell_results = [results[cell] for cell in row.cells]
        absent = max(
            len(r["protocol"].get("absent_features", ())) if r else 0 for r in cell_results
        )
        saved = len(FEATURES) - absent
        label = f"{row.label} (reduced to {saved} features)" if absent and saved else row.label
        mean = (
            f"{fmean(r['metrics']['f1'] for r in cell_results):.3f}" if all(cell_results) else "–"
        )
        lines.append([label, *map(_format_f1, cell_results), mean])
        if row.published:
            figures = (*row.published, fmean(row.published))
            lines.append([f"*{row.label}, published*", *(f"*{f1:.3f}*" for f1 in figures)])
    return format_markdown_table(["F1", *DOMAINS, "mean"], lines)


def _format_f1(result: Record | None) -> str:
    if not result:
        return "–"
    low, high = result["intervals"]["f1"]
    return f"{result['metrics']['f1']:.3f} ±{(high - low) / 2:.3f}"


def main() -> None:
    parser = create_argument_parser(__doc__)
    every = [f"{data}/{domain}" for data in LANGUAGES.values() for domain in DOMAINS]
    parser.add_argument(
        "--sweep", nargs="*", choices=every, default=every, help="where to vary k, the slow part"
    )
    arguments = parser.parse_args()
    study, tables = Study(arguments.data, arguments.output / "wikipedia-study"), plan_tables()
    results = {
        cell: study.get_result(
            cell, cell.k == 400 or f"{cell.data}/{cell.domain}" in arguments.sweep
        )
        for rows in tables.values()
        for row in rows
        for cell in row.cells
    }
    text = "\n\n".join(
        f"## {title}\n\n{format_table(rows, results)}" for title, rows in tables.items()
    )
    records = [
        cell._asdict() | {"result": cell_results}
        for cell, cell_results in results.items()
        if cell_results
    ]
    write_report(arguments.output / "wikipedia-study", text, records)


if __name__ == "__main__":
    main()
