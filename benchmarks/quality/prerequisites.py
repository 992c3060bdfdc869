"""The default prerequisite model with and without labels, and the lectures that paths point to."""

from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from encoders.prerequisites.corrections import fit_prerequisite_model
from encoders.prerequisites.features import PairFeatureExtractor
from encoders.prerequisites.label_free import LabelFreeModel
from encoders.prerequisites.selection import sample_uncertain_pairs
from kg.construction.edges import build_tag_matrix
from kg.pair_splits import cross_validation
from pipelines.build import build
from pipelines.context import QueryContext
from pipelines.evaluate.prerequisites import evaluate_prerequisites
from pipelines.inputs import resolve_labels
from pipelines.paths import find_path
from pipelines.pretrain import pretrain

DOMAINS = ("data-mining", "geometry", "physics", "precalculus")
SPOKEN_COURSES = ("stanford", "washington")
FEW_LABELS = 100


@cache
def build_and_pretrain(directory: Path):
    graph = build(directory)
    return graph, pretrain(graph)


def format_row(name: str, values: list[float | None]) -> list[str]:
    mean = fmean(value for value in values if value is not None)
    return [name, *("" if value is None else f"{value:.3f}" for value in (*values, mean))]


def score_with_labels(data: Path) -> list[list[str]]:
    """Return the cross-validated F1, with the baselines on the same folds."""
    rows = []
    for name, split in (("al-cpl", "pairs"), ("al-cpl", "concepts"), ("al-cpl-zh", "pairs")):
        scores: dict[str, list[float]] = {}
        for domain in DOMAINS:
            inputs = build_and_pretrain(data / name / domain)
            for model in ("default", "linear", "label-free"):
                result, always, *_ = evaluate_prerequisites(*inputs, split=split, model=model)
                scores.setdefault(model, []).append(result.metrics["f1"])
            scores.setdefault(always.name, []).append(always.metrics["f1"])
        rows += [
            format_row(f"{name}, {split}: {model}", values) for model, values in scores.items()
        ]
    return rows


def score_university_courses(data: Path, work_directory: Path) -> list[list[str]]:
    """Return the F1 against the voted negatives, and against sampled ones."""
    directory, rows = data / "university-courses", {}
    labels = pl.read_csv(directory / "prerequisites.csv")
    labels.filter(label=1).write_csv(work_directory / "positives.csv")
    for options in ({}, {"split": "concepts"}, {"labels": work_directory / "positives.csv"}):
        for model in ("default", "linear", "label-free"):
            own, *simple = evaluate_prerequisites(
                *build_and_pretrain(directory), model=model, **options
            )
            rows.setdefault(model, []).append(f"{own.metrics['f1']:.3f}")
        for result in simple:
            rows.setdefault(result.name, []).append(f"{result.metrics['f1']:.3f}")
    return [[name, *cells] for name, cells in rows.items()]


def write_single_book(data: Path, work_directory: Path, labels: Path) -> Path:
    """Write the book that names most of a domain's concepts, without their descriptions."""
    graph, _ = build_and_pretrain(data / "openstax")
    labelled = np.unique(resolve_labels(labels, graph, "").rows[:, :2])
    tags, courses = build_tag_matrix(graph)[:, labelled], graph.curriculum.lecture_course
    named = [np.count_nonzero(tags[courses == course].sum(axis=0)) for course in np.unique(courses)]
    book = graph.ids[graph.get_node_slice("course")][np.argmax(named)]
    (work_directory / book).mkdir(parents=True, exist_ok=True)
    lectures, concepts = (
        pl.read_ndjson(data / "openstax" / f"{name}.jsonl.gz", infer_schema_length=None)
        for name in ("lectures", "concepts")
    )
    lectures.filter(pl.col("course") == book).write_parquet(
        work_directory / book / "lectures.parquet"
    )
    concepts.drop("description").write_parquet(work_directory / book / "concepts.parquet")
    return work_directory / book


def add_random_negatives(graph, labels: np.ndarray) -> np.ndarray:
    """Return the positives, and each one's prerequisite paired with a random AL-CPL concept."""
    ids = graph.ids[graph.get_node_slice("concept")]
    pool = [concept for concept, id_ in enumerate(ids) if not id_.startswith("glossary/")]
    positives = labels[labels[:, 2] == 1]
    known = set(map(tuple, positives[:, :2].tolist()))
    drawn = zip(positives[:, 0], np.random.default_rng(0).choice(pool, len(positives)), strict=True)
    return np.vstack([positives, [(a, b, 0) for a, b in drawn if a != b and (a, b) not in known]])


def score_without_labels(data: Path, work_directory: Path) -> list[list[str]]:
    """Return the AUC of the label-free score, and of single features."""
    scores: dict[str, list[float | None]] = {}
    for column, domain in enumerate(DOMAINS):
        labels_path = data / "al-cpl" / domain / "prerequisites.csv"
        settings = {name: (data / name / domain, None) for name in ("al-cpl", "al-cpl-zh")}
        if domain != "data-mining":
            settings["openstax"] = settings["openstax, random concepts"] = (
                data / "openstax",
                labels_path,
            )
            settings["one book, names only"] = (
                write_single_book(data, work_directory, labels_path),
                labels_path,
            )
        for setting, (directory, path) in settings.items():
            graph, table = build_and_pretrain(directory)
            features, labels = (
                PairFeatureExtractor.from_table(graph, table),
                resolve_labels(path, graph, "").rows,
            )
            labels = add_random_negatives(graph, labels) if "random" in setting else labels
            results = {
                "label-free": LabelFreeModel(features)(labels),
                "cosine alone": features.compute_cosines(labels),
            }
            if graph.count_nodes("lecture"):
                levels = np.nan_to_num(graph.complexity)
                results["complexity alone"] = levels[labels[:, 0]] - levels[labels[:, 1]]
            for name, values in results.items():
                cells = scores.setdefault(f"{setting}: {name}", [None] * len(DOMAINS))
                cells[column] = roc_auc_score(labels[:, 2], values)
    return [format_row(name, values) for name, values in scores.items()]


def score_spoken_courses(data: Path) -> list[list[str]]:
    """Return the label-free AUC on each MOOC's captions, beside that of single features."""
    scores: dict[str, list[float]] = {}
    for course in SPOKEN_COURSES:
        graph, table = build_and_pretrain(data / "mooc-ml" / course)
        features, labels = (
            PairFeatureExtractor.from_table(graph, table),
            graph.curriculum.prerequisites,
        )
        complexity = np.nan_to_num(graph.complexity)
        for name, values in {
            "label-free": LabelFreeModel(features)(labels),
            "cosine alone": features.compute_cosines(labels),
            "complexity alone": complexity[labels[:, 0]] - complexity[labels[:, 1]],
        }.items():
            scores.setdefault(name, []).append(roc_auc_score(labels[:, 2], values))
    return [format_row(name, values) for name, values in scores.items()]


def score_suggestions(data: Path) -> list[list[str]]:
    """Return the F1 after training on suggested or on random pairs of a training fold."""
    scores: dict[str, list[float]] = {"suggested": [], "random": []}
    for domain in DOMAINS:
        graph, table = build_and_pretrain(data / "al-cpl" / domain)
        features, results = (
            PairFeatureExtractor.from_table(graph, table),
            {name: [] for name in scores},
        )
        for fold in cross_validation(graph.curriculum.prerequisites, "pairs", 0):
            pool = fold.train
            suggested = sample_uncertain_pairs(
                pool[:, :2], LabelFreeModel(features)(pool), pool[:0], FEW_LABELS
            )
            for name, labels in (("suggested", pool[suggested]), ("random", pool[:FEW_LABELS])):
                yes = fit_prerequisite_model(features, labels)(fold.test) >= 0.5
                results[name].append(2 * (yes @ fold.test[:, 2]) / (yes + fold.test[:, 2]).sum())
        for name, values in results.items():
            scores[name].append(fmean(values))
    return [format_row(f"{FEW_LABELS} {name} labels", values) for name, values in scores.items()]


def score_review_lectures(data: Path) -> list[list[str]]:
    """Return how often the lecture that OpenStax's authors recommend is in the top five."""
    graph, table = build_and_pretrain(data / "openstax")
    ids, context = graph.ids[graph.get_node_slice("lecture")], QueryContext(graph, table)
    prerequisites = context.get_prerequisites()
    links = pl.read_csv(data / "openstax-extras" / "lecture-links.csv").filter(kind="be_prepared")
    vectors, courses = table.get_type_vectors("lecture"), graph.curriculum.lecture_course
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    hits: dict[str, list[bool]] = {}
    for lecture, expected in links.select("lecture", "refers_to").rows():
        index = ids.index(lecture)
        earlier = np.flatnonzero(courses[:index] == courses[index])
        for name, first in {
            "`kg path`": [step.id for step in find_path(context, prerequisites, lecture)[:5]],
            "the five lectures before": [ids[i] for i in earlier[-5:]],
            "the five most similar earlier lectures": [
                ids[i] for i in earlier[np.argsort(vectors[earlier] @ vectors[index])[-5:]]
            ],
        }.items():
            hits.setdefault(name, []).append(expected in first)
    return [[name, f"{fmean(results):.3f}"] for name, results in hits.items()]


def main() -> None:
    arguments = create_argument_parser(__doc__).parse_args()
    data, header = arguments.data, ["", *DOMAINS, "mean"]
    sections = {
        "No labels, AUC": (header, score_without_labels(data, arguments.output / "books")),
        "No labels on spoken courses, AUC": (
            ["", *SPOKEN_COURSES, "mean"],
            score_spoken_courses(data),
        ),
        "With labels, F1": (header, score_with_labels(data) + score_suggestions(data)),
        "University courses": (
            ["F1", "pairs", "concepts", "pairs, sampled negatives"],
            score_university_courses(data, arguments.output),
        ),
        "Lectures to review": (["", "among the first five"], score_review_lectures(data)),
    }
    report = "\n\n".join(
        f"## {name}\n\n{format_markdown_table(*part)}" for name, part in sections.items()
    )
    write_report(arguments.output / "prerequisites", report, sections)


if __name__ == "__main__":
    main()
