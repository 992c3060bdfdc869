"""Fit the label-free score's coefficients, and score each source with those fitted without it.

A set that lists only positives is scored on each pair that is on no cycle, its reverse, and one
random pair outside the transitive closure.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean

import networkx as nx
import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.harness import create_argument_parser, format_markdown_table, write_report
from encoders.ontology.matching import match_by_meaning
from encoders.prerequisites.features import PairFeatureExtractor
from encoders.prerequisites.label_free import FEATURE_NAMES, combine_terms, compute_terms
from encoders.text.encoder import TextEncoder
from kg.construction.mention_index import MentionIndex
from kg.ontology.compiler import compile_ontology
from kg.ontology.loading import SUBJECT_DIRECTORY
from kg.ontology.parser import parse_subject
from pipelines.build import build
from pipelines.inputs import resolve_labels
from pipelines.pretrain import pretrain

DOMAINS = ("data-mining", "geometry", "physics", "precalculus")
# Each source's (catalogue, label file) sets. The label file is None for a catalogue's own.
SOURCES = {
    "mooc-ml": [(f"mooc-ml/{course}", None) for course in ("stanford", "washington")],
    **{name: [(name, None)] for name in ("lecturebank-nlp", "metacademy", "khan", "uiuc")},
    "al-cpl": [(f"al-cpl/{domain}", None) for domain in DOMAINS],
    "openstax": [("openstax", f"al-cpl/{domain}/prerequisites.csv") for domain in DOMAINS[1:]],
    "al-cpl-zh": [(f"al-cpl-zh/{domain}", None) for domain in DOMAINS],
    "university-courses": [("university-courses", None)],
}
SHARED_LABELS = {"al-cpl", "openstax", "al-cpl-zh"}  # these are left out together
SOURCE_WEIGHTS = {"openstax": 0.6, "al-cpl-zh": 0.3, "university-courses": 0.5}
_LEARNING = ("machine-learning", "deep-learning", "data-mining", "bayesian-statistics")
_LEARNING += ("artificial-intelligence", "generative-ai")
TAUGHT_SUBJECTS = {
    "mooc-ml": _LEARNING,
    "lecturebank-nlp": (*_LEARNING, "natural-language-processing", "linguistics"),
    "khan": (
        *("arithmetic", "algebra", "geometry", "precalculus", "calculus", "multivariable-calculus"),
        *("linear-algebra", "differential-equations", "probability", "statistics"),
    ),
}
FULL, REMOVED, NONE = "with the ontology", "without its subjects", "no ontology"
VARIANT_WEIGHTS = {FULL: 1.0, REMOVED: 0.3, NONE: 0.2}
L2_STRENGTH = 3e-3


@dataclass(frozen=True)
class Examples:
    """The labelled pairs of one set, under one variant of the ontology."""

    source: str
    variant: str
    labels: np.ndarray
    terms: tuple[dict, dict]
    baselines: dict


@cache
def build_and_pretrain(directory: Path):
    graph = build(directory)
    return graph, pretrain(graph)


@cache
def compile_without_subjects(removed: tuple[str, ...] | None):
    """Return the built-in ontology without `removed`; with None, an empty one.

    A concept that a removed subject lists goes too, even if another subject defines it.
    """
    paths = [] if removed is None else sorted(SUBJECT_DIRECTORY.glob("*.txt"))
    subjects = [parse_subject(path.stem, path.read_text("utf-8"), path.name) for path in paths]
    listed = {line.target for s in subjects if s.key in removed for line in s.lines} - {""}

    def is_retained(key: str, line) -> bool:
        concept_id = line.target or f"{key}:{line.spellings[0]}"
        return (
            key not in removed
            and concept_id not in listed
            and concept_id.split(":")[0] not in removed
        )

    for subject in subjects:
        subject.lines[:] = [line for line in subject.lines if is_retained(subject.key, line)]
    names = {f"{s.key}:{line.spellings[0]}" for s in subjects for line in s.lines}
    for subject in subjects:
        for line in subject.lines:
            line.prerequisites[:] = [
                name for name in line.prerequisites if {name, f"{subject.key}:{name}"} & names
            ]
    return compile_ontology([subject for subject in subjects if subject.lines], [])


def add_protocol_negatives(labels: np.ndarray) -> np.ndarray:
    """Return `labels`, or for a list of positives the pairs of the module's docstring."""
    if not labels[:, 2].all():
        return labels
    graph, rng = nx.DiGraph(labels[:, :2].tolist()), np.random.default_rng(0)
    component = nx.condensation(graph).graph["mapping"]
    positives = np.array([row for row in labels.tolist() if component[row[0]] != component[row[1]]])
    nodes, random_pairs = np.array(graph.nodes), []
    while len(random_pairs) < len(positives):
        if not nx.has_path(graph, *(pair := rng.choice(nodes, 2).tolist())):
            random_pairs.append([*pair, 0])
    return np.vstack([positives, np.insert(positives[:, 1::-1], 2, 0, axis=1), random_pairs])


@cache
def create_extractor(directory: Path, removed: tuple[str, ...] | None):
    graph, table = build_and_pretrain(directory)
    if removed == ():
        return PairFeatureExtractor.from_table(graph, table)
    ontology = compile_without_subjects(removed)
    matches = match_by_meaning(graph, TextEncoder(table.settings["encoder"]), ontology=ontology)
    vectors = table.get_type_vectors("concept")[:, : table.semantic_dim]
    return PairFeatureExtractor(graph, vectors, MentionIndex(graph), matches, ontology)


def create_examples(source: str, variant: str, extractor, labels: np.ndarray) -> Examples:
    values = extractor.compute_features(labels, FEATURE_NAMES)
    baselines = {
        "cosine alone": values["cosine"],
        "teaching order alone": values["earlier"] - values["earlier back"],
        "ontology chains alone": values["ontology"] - values["ontology back"],
    }
    return Examples(source, variant, labels, compute_terms(extractor, values), baselines)


def collect_examples(data: Path) -> list[Examples]:
    examples = []
    for source, sets in SOURCES.items():
        variants = {FULL: (), NONE: None}
        variants |= {REMOVED: TAUGHT_SUBJECTS[source]} if source in TAUGHT_SUBJECTS else {}
        for catalogue, label_file in sets:
            graph, _ = build_and_pretrain(data / catalogue)
            labels = resolve_labels(label_file and data / label_file, graph, "").rows
            labels = add_protocol_negatives(labels)
            examples += [
                create_examples(
                    source, variant, create_extractor(data / catalogue, removed), labels
                )
                for variant, removed in variants.items()
            ]
    return examples


def fit_coefficients(examples: list[Examples]) -> dict[str, float]:
    """Minimize the log loss with balanced classes.

    The sets choose their negatives differently, so each has its own intercept, and the constant is
    their weighted mean.
    """
    direction, relatedness = (
        np.vstack([np.column_stack([*part.terms[factor].values()]) for part in examples])
        for factor in range(2)
    )
    relatedness, split = relatedness[:, :-1], direction.shape[1]
    targets = np.concatenate([part.labels[:, 2] for part in examples]) == 1
    weights = np.concatenate(
        [
            VARIANT_WEIGHTS[part.variant]
            * SOURCE_WEIGHTS.get(part.source, 1)
            / len(SOURCES[part.source])
            / np.bincount(part.labels[:, 2])[part.labels[:, 2]]
            for part in examples
        ]
    )
    weights /= weights.sum()
    set_ids = {id(part.labels): None for part in examples}
    groups = np.concatenate(
        [np.full(len(part.labels), list(set_ids).index(id(part.labels))) for part in examples]
    )
    variances = weights @ relatedness**2 - (weights @ relatedness) ** 2
    scales = np.sqrt(np.append(weights @ direction**2, variances)) + 1e-6

    def compute_loss(parameters):
        standardized, intercepts = np.split(parameters, [len(scales)])
        values = standardized / scales
        first = expit(direction @ values[:split])
        second = expit(relatedness @ values[split:] + intercepts[groups])
        probabilities = np.clip(first * second, 1e-9, 1 - 1e-9)
        loss = -weights @ np.log(np.where(targets, probabilities, 1 - probabilities))
        errors = weights * np.where(targets, -1, probabilities / (1 - probabilities))
        gradient = np.append(errors * (1 - first) @ direction, errors * (1 - second) @ relatedness)
        return loss + L2_STRENGTH * standardized @ standardized, np.append(
            gradient / scales + 2 * L2_STRENGTH * standardized,
            np.bincount(groups, errors * (1 - second)),
        )

    parameters = minimize(
        compute_loss, np.zeros(len(scales) + len(set_ids)), jac=True, method="L-BFGS-B"
    ).x
    standardized, intercepts = np.split(parameters, [len(scales)])
    values = np.append(standardized / scales, weights @ intercepts[groups]).round(2).tolist()
    return dict(zip([*examples[0].terms[0], *examples[0].terms[1]], values, strict=True))


def compute_calibration_error(targets: np.ndarray, scores: np.ndarray) -> float:
    """Return the expected calibration error over ten bins, with balanced classes."""
    weights, bins = 0.5 / np.bincount(targets)[targets], np.minimum(scores * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, weights * (targets - scores))).sum())


def score_published_folds(data: Path, coefficients: dict[str, float]) -> float:
    """Return the mean F1 on LectureBank's test folds, saying yes to the higher-scoring half."""
    extractor = create_extractor(data / "lecturebank-nlp", ())
    index_by_id = {
        id_: index for index, id_ in enumerate(extractor.graph.ids[: extractor.concept_count])
    }
    folds = pl.read_csv(data / "lecturebank-extras" / "published-splits.csv.gz").filter(part="test")
    results = []
    for fold in folds.partition_by("fold"):
        ends = pl.col("prerequisite", "concept").replace_strict(index_by_id)
        labels = fold.select(ends, "label").to_numpy()
        scores = combine_terms(*create_examples("", FULL, extractor, labels).terms, coefficients)
        results.append(f1_score(labels[:, 2], scores > np.median(scores)))
    return fmean(results)


def format_report(data: Path, examples: list[Examples]) -> tuple[str, dict]:
    rows, left_out = [], {}
    for source in SOURCES:
        excluded = SHARED_LABELS if source in SHARED_LABELS else {source}
        left_out[source] = fit_coefficients([e for e in examples if e.source not in excluded])
        cells: dict[str, list[float]] = {name: [] for name in (FULL, REMOVED, NONE)}
        for part in (part for part in examples if part.source == source):
            targets, scores = part.labels[:, 2], combine_terms(*part.terms, left_out[source])
            cells[part.variant].append(roc_auc_score(targets, scores))
            if part.variant == FULL:
                for name, values in part.baselines.items():
                    cells.setdefault(name, []).append(roc_auc_score(targets, values))
                cells.setdefault("calibration error", []).append(
                    compute_calibration_error(targets, scores)
                )
        rows.append([source, *(f"{fmean(v):.3f}" if v else "" for v in cells.values())])
    f1, coefficients = (
        score_published_folds(data, left_out["lecturebank-nlp"]),
        fit_coefficients(examples),
    )
    report = format_markdown_table(["AUC", *cells], rows)
    report += f"\n\nLectureBank's published test folds: F1 {f1:.3f}"
    return f"{report}\n\n{coefficients}", {"rows": rows, "f1": f1, "coefficients": coefficients}


def main() -> None:
    arguments = create_argument_parser(__doc__).parse_args()
    report = format_report(arguments.data, collect_examples(arguments.data))
    write_report(arguments.output / "label-free", *report)


if __name__ == "__main__":
    main()
