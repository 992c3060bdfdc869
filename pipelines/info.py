"""``kg info``."""

from pathlib import Path
from typing import Any

from kg.graph_file import read_summary
from kg.io.files import PathLike
from kg.io.hdf5 import open_for_reading
from kg.summary import prefix_graph_warnings
from kg.table import EmbeddingTable, read_table, summarize_table


def summarize_file(path: PathLike) -> dict[str, Any]:
    """Return the summary and warnings of the graph or table file at `path`."""
    with open_for_reading(path) as file:
        content = read_summary(file) if file.attrs["kind"] == "graph" else read_table(file)
    if isinstance(content, EmbeddingTable):
        return describe_table(content, path)
    return content | {"warnings": prefix_graph_warnings(content, Path(path).name)}


def describe_table(table: EmbeddingTable, path: PathLike | None) -> dict[str, Any]:
    """Return the table's summary, with the file name of `path` before each warning."""
    summary, name = summarize_table(table), "the table" if path is None else Path(path).name
    return summary | {"warnings": [f"{name}: {warning}" for warning in summary["warnings"]]}
