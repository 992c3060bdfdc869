"""CSV output in which a spreadsheet evaluates no cell."""

import polars as pl

from kg.io.files import PathLike
from kg.io.output_guard import OutputGuard
from kg.io.spreadsheet import escape_formulas


def format_csv(frame: pl.DataFrame) -> str:
    """Format `frame` as CSV, with formulas escaped."""
    return escape_formulas(frame).write_csv()


def write_csv(frame: pl.DataFrame, path: PathLike, guard: OutputGuard) -> None:
    """Write the result of `format_csv` atomically, as UTF-8."""
    with guard.write_file(path) as temporary_path:
        temporary_path.write_text(format_csv(frame), encoding="utf-8", newline="")
