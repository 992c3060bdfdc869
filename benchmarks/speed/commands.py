"""The time and peak memory of every command and API call, from the demo to a platform's size.

Each catalogue's figures are kept in the output directory, so --catalogues can run it in parts.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import (
    KG,
    create_argument_parser,
    format_markdown_table,
    run_process,
    write_report,
)
from benchmarks.speed import growth
from benchmarks.speed.workloads import (
    CATALOGUES,
    EXPORTS,
    SHORT_TEXTS,
    Workload,
    prepare_source,
    prepare_workload,
)

Step = tuple[str, list[Any]]


def iterate_command_steps(data: Path, name: str, directory: Path) -> Iterator[Step]:
    """Yield each step's label and arguments. Later steps read the files of earlier ones."""
    graph, table, output = directory / "graph.h5", directory / "table.h5", directory / "output"
    if name == "exports":
        yield from ((path, ["build", data / name / path, "-o", graph]) for path in EXPORTS)
        return
    source = prepare_source(data, name, directory)
    yield "build", ["build", source, "-o", graph]
    if name in SHORT_TEXTS:
        yield "pretrain --no-text", ["pretrain", graph, "--no-text", "-o", table]
        yield "pretrain --preset pbg", ["pretrain", graph, "--preset", "pbg", "-o", table]
        return
    if name == "demo":
        yield "--help", ["--help"]
    yield "info", ["info", graph]
    yield "pretrain, empty cache", ["pretrain", graph, "-o", table]
    workload = prepare_workload(data, name, source, graph)
    yield from _iterate_query_steps(workload, [graph, table], output)
    yield (
        "update, a new course",
        ["update", workload.later_graph, table, "-o", directory / "updated.h5"],
    )
    yield "export --to parquet", ["export", table, "--to", "parquet", "-o", output, "--force"]
    yield (
        "export --to catalogue",
        ["export", graph, "--to", "catalogue", "-o", directory / "tables"],
    )
    if workload.concepts:
        links = directory / "links.h5"
        yield "pretrain --preset pbg", ["pretrain", graph, "--preset", "pbg", "-o", links]
        yield "evaluate links", ["evaluate", "links", graph, links]
    if name == "demo":
        yield "demo", ["demo", "-o", directory / "demo"]


def _iterate_query_steps(workload: Workload, both: list[Path], output: Path) -> Iterator[Step]:
    yield "similar", ["similar", *both, workload.lectures[0]]
    yield "similar --text", ["similar", *both, "--text", "why is the sky blue"]
    yield "similar --duplicates", ["similar", *both, "--duplicates", "--type", "lecture"]
    if workload.concepts:
        labels = ["--labels", workload.labels]
        yield "prerequisites", ["prerequisites", *both, "--no-labels", "-o", output, "--force"]
        yield "prerequisites --labels", ["prerequisites", *both, *labels, "-o", output, "--force"]
        yield "evaluate prerequisites", ["evaluate", "prerequisites", *both, *labels]
        yield "path, first", ["path", *both, workload.concepts[0], "--no-labels"]
        yield "path, later", ["path", *both, workload.concepts[1], "--no-labels"]
    yield "recommend, first", ["recommend", *both, "--history", *workload.lectures]
    yield "recommend, later", ["recommend", *both, "--history", workload.lectures[1]]
    if workload.views:
        yield (
            "recommend --views",
            ["recommend", *both, "--views", workload.views, "-o", output, "--force"],
        )
        yield "evaluate recommend", ["evaluate", "recommend", *both]
    yield "report", ["report", *both, "-o", output, "--force"]


def measure_commands(data: Path, name: str) -> dict[str, dict[str, list[float]]]:
    """Return the seconds and peak megabytes of each command, and the seconds of each API call."""
    figures: dict[str, dict[str, list[float]]] = {"commands": {}, "api_calls": {}}
    with tempfile.TemporaryDirectory() as directory:
        environment = {"KG_CACHE_DIR": f"{directory}/cache"}
        for label, arguments in iterate_command_steps(data, name, Path(directory)):
            process = run_process(*KG, *arguments, environment=environment)
            figures["commands"][label] = [process.seconds, process.peak_megabytes]
            print(
                name,
                label,
                f"{process.seconds:.1f} s, {process.peak_megabytes:,.0f} MB",
                flush=True,
            )
        if name not in (*SHORT_TEXTS, "exports"):
            process = run_process(
                sys.executable,
                "-m",
                "benchmarks.speed.api_calls",
                directory,
                environment=environment,
            )
            figures["api_calls"] = json.loads(process.stdout)
    return figures


def compile_kernels() -> None:
    """Run what is slow only once after installing: compiling, and downloading the model."""
    with tempfile.TemporaryDirectory() as directory:
        graph, table = f"{directory}/graph.h5", f"{directory}/table.h5"
        for arguments in (
            ["demo", "-o", directory],
            ["pretrain", graph, "--preset", "pbg", "-o", table],
            ["evaluate", "links", graph, table],
        ):
            run_process(*KG, *arguments, environment={"KG_CACHE_DIR": f"{directory}/cache"})


def format_tables(figures: dict[str, Any]) -> Iterator[str]:
    whole = [name for name in CATALOGUES if name not in (*SHORT_TEXTS, "exports")]
    both = "{:,.1f} / {:,.0f}"
    for title, kind, names, label, cell in (
        ("Seconds / peak MB", "commands", whole, "`kg {}`", both),
        ("With short texts", "commands", SHORT_TEXTS, "`kg {}`", both),
        ("Exports", "commands", ["exports"], "`kg build {}`", both),
        ("The Python API, in seconds", "api_calls", whole, "`{}`", "{:,.3f}"),
    ):
        columns = {name: figures[name][kind] for name in names if name in figures}
        steps = dict.fromkeys(step for column in columns.values() for step in column)
        rows = [
            [
                label.format(step),
                *(cell.format(*c[step]) if step in c else "" for c in columns.values()),
            ]
            for step in steps
        ]
        if rows:
            yield f"{title}:\n\n" + format_markdown_table(["", *columns], rows)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--catalogues", nargs="*", choices=CATALOGUES, default=CATALOGUES)
    arguments = parser.parse_args()
    results_directory = arguments.output / "commands"
    results_directory.mkdir(parents=True, exist_ok=True)
    compile_kernels()
    for name in arguments.catalogues:
        (results_directory / f"{name}.json").write_text(
            json.dumps(measure_commands(arguments.data, name))
        )
    figures = {path.stem: json.loads(path.read_text()) for path in results_directory.glob("*.json")}
    write_report(arguments.output / "commands", "\n\n".join(format_tables(figures)), figures)
    growth.plot_growth(figures, arguments.output / "growth.png")


if __name__ == "__main__":
    main()
