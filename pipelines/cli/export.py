"""``kg export``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option


def export(
    file: Annotated[Path, Argument(metavar="FILE", help="Graph or embedding table.")],
    to: Annotated[
        Literal[
            "catalogue",
            "pyg",
            "graphml",
            "triples",
            "pbg",
            "parquet",
            "npy",
            "word2vec",
            "projector",
        ],
        Option(help="Format: catalogue to pbg for a graph; pbg to projector for a table."),
    ],
    output: Annotated[Path, Option("--output", "-o", help="Output file or directory.")],
    companion: Annotated[
        Path | None,
        Option("--with", help="Companion file: a graph adds node names; a table adds vectors."),
    ] = None,
    typed: Annotated[bool, Option("--typed", help="For pbg: preserve node types.")] = False,
    force: bool = False,
) -> None:
    """Convert a graph or an embedding table to another format.

    Example: kg export graph.h5 --to catalogue -o tables/
    """
    from pipelines.export import export

    export(file, output, to=to, typed=typed, companion=companion, force=force)
