"""The study's tables and plot."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.harness import format_markdown_table
from benchmarks.studies.moocrep_plan import (
    BASELINES,
    DEFAULT,
    DOMAINS,
    PROTOCOLS,
    SHARES,
    TABLES,
    UNIVERSITY,
    WITH_LESS_DATA,
    EvaluationSpec,
)

Results = dict[EvaluationSpec, list[dict[str, Any]]]
_SIMPLE = ("always yes", "complexity alone")
_SIMPLE_NEXT = ("popularity", "next in the syllabus", "Markov")


def find_result(results: Results, job: EvaluationSpec) -> dict[str, Any] | None:
    """Return a table's result. Simple baselines come from the default table's evaluation."""
    listed = results.get(job if job.table in TABLES else job._replace(table=DEFAULT), [])
    return next((result for result in listed if result["name"] == job.table), None)


def _format_prerequisite_tables(
    results: Results, head: str, names: Sequence[str]
) -> tuple[str, str]:
    """Return each table's F1 under one head, and the default table's by domain."""
    columns = {
        protocol: [("openstax", domain, protocol) for domain in DOMAINS] for protocol in PROTOCOLS
    }
    columns |= {
        f"university, {split}": [(UNIVERSITY, UNIVERSITY, split)] for split in PROTOCOLS[:3]
    }
    scores = {
        name: [
            [
                find_result(results, EvaluationSpec(data, name, *rest, head=head))
                for data, *rest in parts
            ]
            for parts in columns.values()
        ]
        for name in (*_SIMPLE, *names)
    }
    baselines = [scores[name] for name in ("always yes", *BASELINES) if all(scores[name][0])]
    gains = [
        [
            kg_values["metrics"]["f1"]
            / max(baseline[column][part]["metrics"]["f1"] for baseline in baselines)
            - 1
            for part, kg_values in enumerate(parts)
        ]
        for column, parts in enumerate(scores[DEFAULT])
    ]
    rows = [
        [name, *(_average_results(parts, "f1") for parts in row)] for name, row in scores.items()
    ]
    rows.append([f"{DEFAULT} over the best baseline", *(f"{fmean(parts):+.1%}" for parts in gains)])
    by_domain = [
        [
            domain,
            *(
                f"{scores[DEFAULT][column][part]['metrics']['f1']:.3f} ({gains[column][part]:+.0%})"
                for column in range(len(PROTOCOLS))
            ),
        ]
        for part, domain in enumerate(DOMAINS)
    ]
    return (
        format_markdown_table(["table", *columns], rows),
        format_markdown_table(["domain", *PROTOCOLS], by_domain),
    )


def format_tables(results: Results, errors: Sequence[Sequence[object]]) -> str:
    """Return all tables of the report, each under a heading."""
    siamese, by_domain = _format_prerequisite_tables(results, "siamese", list(TABLES))
    linear, _ = _format_prerequisite_tables(results, "linear", [*BASELINES, DEFAULT])
    models = [(name, "recurrent", name) for name in _SIMPLE_NEXT]
    models += [
        (name, model, f"{model}, {name}") for model in ("recurrent", "ranker") for name in TABLES
    ]
    records_by_key = {
        label: find_result(results, EvaluationSpec("mars", name, "views", model))
        for name, model, label in models
    }
    next_rows = [
        [
            label,
            _average_results([result], "mrr"),
            *(f"{result['metrics'][metric]:.3f}" for metric in ("hits@10", "ndcg@10")),
            *(f"{part['mrr']:.3f}" for part in result["breakdown"].values()),
        ]
        for label, result in records_by_key.items()
        if result
    ]
    parts = [
        f"{name} ({part['steps']:,} steps)"
        for name, part in records_by_key["Markov"]["breakdown"].items()
    ]
    sections = {
        "Prerequisites, F1": siamese,
        f"{DEFAULT} by domain": by_domain,
        "With the linear head": linear,
        "Next lecture": format_markdown_table(
            ["model, table", "MRR", "hits@10", "nDCG@10", *parts], next_rows
        ),
        "Errors": format_markdown_table(["domain", "error", "prerequisite → concept"], errors),
    }
    return "\n\n".join(f"## {title}\n\n{table}" for title, table in sections.items())


def plot_learning_curves(results: Results, path: Path) -> None:
    """Plot both tasks against the fraction of the training data."""
    import matplotlib.pyplot as plt

    shares = [*SHARES, 1.0]
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    lines = [
        (
            left,
            name,
            "f1",
            [EvaluationSpec("openstax", name, domain, "concepts") for domain in DOMAINS],
        )
        for name in (*WITH_LESS_DATA, "complexity alone")
    ]
    lines += [
        (right, f"recurrent, {name}", "mrr", [EvaluationSpec("mars", name, "views", "recurrent")])
        for name in WITH_LESS_DATA
    ]
    lines += [
        (right, name, "mrr", [EvaluationSpec("mars", name, "views", "recurrent")])
        for name in _SIMPLE_NEXT[1:]
    ]
    lines.append(
        (right, f"ranker, {DEFAULT}", "mrr", [EvaluationSpec("mars", DEFAULT, "views", "ranker")])
    )
    for panel, label, metric, jobs in lines:
        records_by_key = [
            [find_result(results, job._replace(share=share)) for job in jobs] for share in shares
        ]
        if all(records_by_key[0]):
            means = [
                fmean(result["metrics"][metric] for result in parts) for parts in records_by_key
            ]
            panel.plot(shares, means, marker="o", markersize=4, label=label)
    left.set(title="Prerequisites, held-out concepts", ylabel="F1")
    right.set(title="Next lecture", ylabel="MRR")
    for panel in (left, right):
        panel.set(xlabel="share of the training data", xticks=shares)
        panel.legend(fontsize="small")
    figure.savefig(path, dpi=100)


def _average_results(parts: Sequence[dict[str, Any] | None], metric: str) -> str:
    """Return the mean over independent parts, and their combined 95% interval."""
    if not all(parts):
        return "–"
    half_widths = [(high - low) / 2 for low, high in (part["intervals"][metric] for part in parts)]
    half_width = sum(half_width**2 for half_width in half_widths) ** 0.5 / len(parts)
    return f"{fmean(part['metrics'][metric] for part in parts):.3f} ±{half_width:.3f}"
