"""MOOCRep's study: every method and ablation on both tasks, with less data, and the worst errors.

Tables and scores are kept in the output directory, so a second run does only what is missing.
"""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import create_argument_parser, write_report
from benchmarks.studies import moocrep_report
from benchmarks.studies.moocrep_plan import (
    DOMAINS,
    NO_ONTOLOGY,
    TABLES,
    EvaluationSpec,
    plan_evaluations,
)
from encoders.distributed import get_thread_count
from pipelines.build import build


class StudyDirectories(NamedTuple):
    """Where the data is, and where the study keeps its files."""

    data: Path
    work: Path

    def get_graph_path(self, catalogue: str) -> Path:
        return self.work / f"{catalogue}.h5"

    def get_table_path(self, catalogue: str, name: str) -> Path:
        return self.work / f"{catalogue} {name}.h5"

    def get_labels_path(self, domain: str) -> Path:
        return self.data / "al-cpl" / domain / "prerequisites.csv"


def train_table(directories: StudyDirectories, catalogue: str, name: str) -> None:
    """Write one table, unless it exists."""
    from pipelines.pretrain import pretrain

    options = dict(TABLES[name])
    if "encoder" in options and catalogue != "mars":
        options["tokens"] = 16  # only concepts are scored here, so spare BERT-base the lectures
    if not directories.get_table_path(catalogue, name).exists():
        graph = directories.get_graph_path(catalogue)
        if name == NO_ONTOLOGY:  # these catalogues list their concepts, so the nodes are the same
            graph = build(directories.data / catalogue, builtin_ontology=False)
        pretrain(
            graph,
            directories.get_table_path(catalogue, name),
            **options,
        )
        print("trained", catalogue, name, flush=True)


def score_table(directories: StudyDirectories, job: EvaluationSpec) -> list[dict[str, Any]]:
    """Return the results of one table and its baselines under one protocol."""
    from pipelines.evaluate.prerequisites import evaluate_prerequisites
    from pipelines.evaluate.recommend import evaluate_recommend

    path = directories.work / f"{' '.join(map(str, job))}.json"
    if path.exists():
        return json.loads(path.read_text())
    graph, tables = (
        directories.get_graph_path(job.catalogue),
        {job.table: directories.get_table_path(job.catalogue, job.table)},
    )
    if job.catalogue == "mars":
        results = evaluate_recommend(graph, tables, models=[job.protocol], train_share=job.share)
    else:
        options: dict[str, Any] = {"split": job.protocol, "train_share": job.share}
        if job.protocol == "other domains":
            options = {
                "train_labels": [directories.get_labels_path(d) for d in DOMAINS if d != job.labels]
            }
        labels = directories.get_labels_path(job.labels) if job.labels in DOMAINS else None
        results = evaluate_prerequisites(graph, tables, labels=labels, model=job.head, **options)
    path.write_text(json.dumps([asdict(result) for result in results]))
    return json.loads(path.read_text())


def find_worst_errors(
    directories: StudyDirectories, domain: str, max_count: int = 4
) -> list[list[object]]:
    """Return the default table's most confident errors on held-out concepts."""
    from encoders.prerequisites.siamese_head import score_with_siamese_head
    from kg.graph_file import load_graph
    from kg.pair_splits import cross_validation
    from kg.readers.tabular.labels import read_labels
    from kg.table import load_table

    graph = load_graph(directories.get_graph_path("openstax"))
    vectors = load_table(directories.get_table_path("openstax", "MOOCRep")).get_type_vectors(
        "concept"
    )
    names = graph.names[graph.get_node_slice("concept")]
    labels = read_labels(
        directories.get_labels_path(domain), graph.ids[graph.get_node_slice("concept")], names
    ).rows
    margins: dict[tuple[int, ...], float] = {}
    for fold in cross_validation(labels, "concepts", 0):
        scores, threshold = score_with_siamese_head(vectors, fold, 0)
        margins |= zip(map(tuple, fold.test.tolist()), scores - threshold, strict=True)
    ranked = sorted(margins, key=margins.__getitem__)
    false_negatives, false_positives = (
        [row for row in ranked if row[2]],
        [row for row in ranked[::-1] if not row[2]],
    )
    return [
        [
            domain,
            kind,
            "; ".join(f"{names[first]} → {names[second]}" for first, second, _ in rows[:max_count]),
        ]
        for kind, rows in (("missed", false_negatives), ("wrongly accepted", false_positives))
    ]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    directories = StudyDirectories(arguments.data, arguments.output / "study")
    jobs = [job for job in plan_evaluations() if job.table in arguments.tables]
    for catalogue in dict.fromkeys(job.catalogue for job in jobs):
        build(directories.data / catalogue, directories.get_graph_path(catalogue))

    # The models are small, so a process for each core beats threads within one.
    workers, os.environ["OMP_NUM_THREADS"] = get_thread_count(), "1"
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        tables = dict.fromkeys((job.catalogue, job.table) for job in jobs)
        for future in [pool.submit(train_table, directories, *table) for table in tables]:
            future.result()
        results = dict(
            zip(jobs, pool.map(score_table, [directories] * len(jobs), jobs), strict=True)
        )
        errors = [
            row
            for rows in pool.map(find_worst_errors, [directories] * len(DOMAINS), DOMAINS)
            for row in rows
        ]
    os.environ["OMP_NUM_THREADS"] = str(workers)  # the report names the cores used
    records = [job._asdict() | {"results": cell_results} for job, cell_results in results.items()]
    write_report(arguments.output / "study", moocrep_report.format_tables(results, errors), records)
    moocrep_report.plot_learning_curves(results, arguments.output / "study.png")


if __name__ == "__main__":
    main()
