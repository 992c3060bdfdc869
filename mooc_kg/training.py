"""``kg pretrain`` as a function."""

from typing import Any

from kg.io.files import PathLike
from kg.table import EmbeddingTable
from kg.utils.text import emit_warnings
from pipelines.info import describe_table
from pipelines.inputs import GraphLike
from pipelines.pretrain import pretrain as train_table


def pretrain(graph: GraphLike, output: PathLike | None = None, **options: Any) -> EmbeddingTable:
    """Embed every node of a graph, and write the table to `output` if one is given.

    `options` are those of ``kg pretrain`` as keywords, such as ``method="rote"`` or ``dim=64``.
    """
    table = train_table(graph, output, **options)
    emit_warnings(describe_table(table, output)["warnings"])
    return table
