"""pandas and polars data frames as inputs and outputs of the Python API."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from kg.errors import InputError
from kg.graph import Graph
from kg.io.files import PathLike, SourceFile
from kg.summary import prefix_graph_warnings, summarize_graph
from kg.utils.forks import require_polars_pool
from kg.utils.text import emit_warnings

if TYPE_CHECKING:
    from kg.readers.tabular.records import FrameSource

type Frame = Any  # a polars or pandas DataFrame; pandas need not be installed
type FrameKind = Literal["polars", "pandas"]
_TABLES = (
    *("lectures", "concepts", "courses", "tags", "prerequisites", "views"),
    *("train", "valid", "test", "entities"),
)


def build(
    sources: PathLike | Sequence[PathLike] | None = None,
    output: PathLike | None = None,
    *,
    tables: Mapping[str, Frame] | None = None,
    corrections: Frame | PathLike | None = None,
    **options: Any,
) -> Graph:
    """Build a graph from files, directories and archives, from data frames, or from both.

    `tables` holds frames by their table's name, such as ``{"lectures": frame}``.
    `corrections` is a file or a frame with the columns action, subject and object.
    `options` are those of ``pipelines.build.build``.
    """
    from pipelines.build import build as build_graph

    if unknown_names := [name for name in tables or () if name not in _TABLES]:
        raise InputError(f"There is no table {unknown_names[0]!r}. Use {', '.join(_TABLES)}.")
    paths = [sources] if isinstance(sources, str | os.PathLike) else list(sources or ())
    wrapped = [wrap_table(table, name) for name, table in (tables or {}).items()]
    paths += [source for source in wrapped if isinstance(source, str | os.PathLike)]
    frames = [source for source in wrapped if isinstance(source, SourceFile)]
    table = None if corrections is None else wrap_table(corrections, "corrections")
    graph = build_graph(paths, output, frames=frames, corrections=table, **options)
    named_paths = [*paths, *map(str, frames)] if output is None else [output]
    graph_name = ", ".join(Path(path).absolute().name for path in named_paths)
    emit_warnings(prefix_graph_warnings(summarize_graph(graph), graph_name))
    return graph


def wrap_table(table: Frame | PathLike, name: str) -> PathLike | FrameSource:
    """Return a path unchanged, or a data frame as the in-memory source of the table `name`."""
    from kg.readers.tabular.records import FrameSource

    require_polars_pool(f"Reading {name}")
    if isinstance(table, str | os.PathLike):
        return table
    frame = table if isinstance(table, pl.DataFrame) else _convert_from_pandas(table)
    return FrameSource.from_frame(frame, name)


def convert_frame(frame: pl.DataFrame, kind: FrameKind) -> Frame:
    """Convert `frame` to the data frame library `kind`."""
    if kind == "polars":
        return frame
    import pandas as pd

    return pd.DataFrame({column.name: column.to_numpy() for column in frame})


def _convert_from_pandas(frame: Frame) -> pl.DataFrame:
    """Convert by column, as ``pl.from_pandas`` needs pyarrow. A named index becomes a column."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    cells = frame.astype(object).where(frame.notna(), None)
    return pl.DataFrame({str(name): cells[name].tolist() for name in cells.columns}, strict=False)
