"""Plots time and peak memory against the size of a generated catalogue."""

from pathlib import Path
from typing import Any

from benchmarks.speed.workloads import GENERATED, SHORT_TEXTS

_SERIES = (
    (
        GENERATED,
        "",
        ("build", "pretrain, empty cache", "prerequisites", "recommend, first", "report"),
    ),
    (SHORT_TEXTS, ", short texts", ("build", "pretrain --no-text", "pretrain --preset pbg")),
)


def plot_growth(figures: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 4), layout="constrained")
    for column, (axes, unit) in enumerate(
        zip(figure.subplots(1, 2), ("seconds", "peak MB"), strict=True)
    ):
        for catalogues, suffix, commands in _SERIES:
            scales = {name: scale for name, scale in catalogues.items() if name in figures}
            for command in commands:
                values = [figures[name]["commands"][command][column] for name in scales]
                style = "o--" if suffix else "o-"
                axes.plot(list(scales.values()), values, style, label=f"kg {command}{suffix}")
        start = (1, 100)[column]
        axes.plot(
            [0.1, 10], [start, 100 * start], ":", color="grey", label="slope of linear growth"
        )
        axes.set(xscale="log", yscale="log", xlabel="times a platform's size", ylabel=unit)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)
