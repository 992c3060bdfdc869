"""Parameter types and output functions shared by the commands."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pipelines.cli import formatting

if TYPE_CHECKING:
    import polars as pl

    from kg.io.output_guard import OutputGuard
    from pipelines.evaluate.results import EvaluationResult
    from pipelines.matches import Match

progress_bars = formatting.ProgressBars()

GraphFile = Annotated[Path, Argument(metavar="GRAPH", help="Graph file from kg build.")]
TableFile = Annotated[Path, Argument(metavar="TABLE", help="Embedding table from kg pretrain.")]
TableArguments = Annotated[
    list[Path], Argument(metavar="TABLE...", help="Embedding tables from kg pretrain.")
]
Output = Annotated[Path, Option("--output", "-o", help="Output file.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="Random seed.")]
TrainShare = Annotated[float, Option(min=0.01, max=1, help="Fraction of the training data to use.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
CourseFilter = Annotated[
    list[str] | None,
    Option(metavar="ID", help="Return only what belongs to this course. Repeatable."),
]
MovedEncoder = Annotated[
    str | None, Option(metavar="NAME_OR_DIR", help="New location of the table's text encoder.")
]
Encoder = Annotated[
    str | None,
    Option(metavar="NAME_OR_DIR", help="BERT-family text encoder. Default: chosen by language."),
]


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(summary, indent=2) if as_json else formatting.format_summary(summary))


def print_results(
    results: Sequence[EvaluationResult], as_json: bool, with_breakdown: bool = False
) -> None:
    records = [asdict(result) for result in results]
    print(json.dumps(records, indent=2) if as_json else formatting.format_results(results))
    if with_breakdown and not as_json:
        print(formatting.format_breakdown(results))


def print_matches(matches: Sequence[Match], as_json: bool, text: str) -> None:
    print(json.dumps([asdict(match) for match in matches], indent=2) if as_json else text)


def print_rows(rows: pl.DataFrame, output: Path | None, guard: OutputGuard, as_json: bool) -> None:
    """Write `rows` as CSV to `output`, or else to stdout. With `as_json`, stdout gets JSON."""
    from kg.io.csv_output import format_csv, write_csv

    if output:
        write_csv(rows, output, guard)
    if as_json:
        print(rows.write_json())
    elif not output:
        print(format_csv(rows), end="")


def print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def format_option(name: str, value: object = True) -> str:
    """Return the command-line spelling of the keyword argument ``name=value``."""
    flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
    return flag if isinstance(value, bool) else f"{flag} {value}"
