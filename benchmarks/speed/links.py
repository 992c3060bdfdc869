"""TransE by kg, PyTorch-BigGraph, PyKEEN and PyG, in turn on the same cores.

Each starts from text files, in a process of its own, with dimension 128. PBG and kg train for ten
epochs, or one on the generated graph. PyKEEN and PyG get as long as PBG took to train.
"""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import LogLocator

from benchmarks.harness import (
    create_argument_parser,
    format_markdown_table,
    format_median_range,
    write_report,
)
from benchmarks.speed.graphs import NAMES, write_graph
from benchmarks.speed.link_systems import LinkBenchmark, SystemResult, list_epoch_counts
from pipelines.build import build

PRESET, OWN, PBG = "kg, PBG's recipe", "kg, own recipe", "PBG"
_PEER_SECONDS = 10, 30  # minimum and maximum

Runs = list[dict[str, SystemResult]]


def run_systems(name: str, data: Path, repeats: int) -> Runs:
    """Return every system's result on one graph, for each repeat."""
    runs = []
    with tempfile.TemporaryDirectory() as root:
        text = Path(root) / "text"
        write_graph(name, data, text)
        bench = LinkBenchmark(
            text, Path(root), build(text), epochs=1 if name == "generated" else 10
        )
        for repeat in range(repeats):
            with tempfile.TemporaryDirectory() as scratch:
                bench.scratch = Path(scratch)
                default_options = ["--dim", 128, "--negatives", 100, "--seed", repeat]
                outcomes = {
                    PRESET: bench.run_kg(["--preset", "pbg", "--seed", repeat], [bench.epochs]),
                    OWN: bench.run_kg(default_options, list_epoch_counts(bench.epochs)),
                    PBG: bench.run_pbg(),
                }
                seconds = np.clip(
                    bench.epochs * bench.train_edges / outcomes[PBG].edges_per_second,
                    *_PEER_SECONDS,
                )
                outcomes |= {
                    "PyKEEN": bench.run_peer("pykeen", seconds),
                    "PyG": bench.run_peer("pyg", seconds),
                }
            runs.append(outcomes)
            print(
                name,
                repeat + 1,
                {system: o.points[-1] for system, o in outcomes.items()},
                flush=True,
            )
    return runs


def compute_whole_job_ratio(run: dict[str, SystemResult]) -> float | None:
    """Return PBG's total time divided by our shortest that reaches its validation and test MRR."""
    seconds, valid, test = run[PBG].points[-1]
    kg_values = [*run[OWN].points, *run[PRESET].points]
    reached = [point[0] for point in kg_values if point[1] >= valid and point[2] >= test]
    return seconds / min(reached) if reached and run[PBG].import_seconds else None


def format_tables(results: dict[str, Runs]) -> str:
    """Return the ratios to PBG, then each system's figures."""

    def cell(
        runs: Runs, measure: Callable[[dict[str, SystemResult]], float | None], style: str
    ) -> str:
        values = [measure(run) for run in runs]
        return "–" if None in values else format_median_range(values, style)

    def time_ratio(step: str) -> Callable[[dict[str, SystemResult]], float | None]:
        return lambda run: (
            getattr(run[PBG], step) and getattr(run[PBG], step) / getattr(run[PRESET], step)
        )

    ratios = {
        "training": lambda run: run[PRESET].edges_per_second / run[PBG].edges_per_second,
        "whole job": compute_whole_job_ratio,
        "build": time_ratio("import_seconds"),
        "evaluation": time_ratio("evaluate_seconds"),
    }
    figures = {
        "edges/s": (lambda outcome: outcome.edges_per_second, ",.0f"),
        "test MRR": (lambda outcome: outcome.points[-1][2], ".3f"),
        "seconds": (lambda outcome: outcome.points[-1][0], ".1f"),
        "peak MB": (lambda outcome: outcome.peak_megabytes, ",.0f"),
    }
    ratio_rows = [
        [name, *(cell(runs, ratio, ".1f") for ratio in ratios.values())]
        for name, runs in results.items()
    ]
    figure_rows = [
        [
            name,
            system,
            *(
                format_median_range((measure(run[system]) for run in runs), style)
                for measure, style in figures.values()
            ),
        ]
        for name, runs in results.items()
        for system in runs[0]
    ]
    return "\n\n".join(
        [
            format_markdown_table(["times PBG's speed", *ratios], ratio_rows),
            format_markdown_table(["graph", "system", *figures], figure_rows),
        ]
    )


def plot_mrr_curves(results: dict[str, Runs], path: Path) -> None:
    """Plot the median and range of test MRR against wall time."""
    figure, panels = plt.subplots(
        1, len(results), figsize=(3 * len(results), 3.2), squeeze=False, layout="constrained"
    )
    for panel, (name, runs) in zip(panels[0], results.items(), strict=True):
        for system, marker in zip(runs[0], "oDs^v", strict=True):
            low, middle, high = np.quantile(
                [run[system].points for run in runs], [0, 0.5, 1], axis=0
            )
            bars = [middle[:, 2] - low[:, 2], high[:, 2] - middle[:, 2]]
            panel.errorbar(
                middle[:, 0], middle[:, 2], bars, marker=marker, markersize=4, label=system
            )
        panel.set(title=name, xscale="log", xlabel="seconds from text files", ylim=0)
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
    panels[0, 0].set_ylabel("filtered test MRR")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    results: dict[str, Runs] = {}
    for name in arguments.graphs:  # reports after each graph, as the whole takes half an hour
        results[name] = run_systems(name, arguments.data, arguments.repeats)
        records = {
            graph: [{system: asdict(outcome) for system, outcome in run.items()} for run in runs]
            for graph, runs in results.items()
        }
        write_report(arguments.output / "links", format_tables(results), records)
        plot_mrr_curves(results, arguments.output / "links.png")


if __name__ == "__main__":
    main()
