"""Export of an embedding table in other tools' formats."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from kg.exports.keys import build_node_keys, expand_node_types
from kg.graph import assign_type_ranges
from kg.io.atomic import open_with_deferred_errors
from kg.io.spreadsheet import escape_formulas
from kg.table import EmbeddingTable

_PROJECTOR_CONFIG = """\
embeddings {{
  tensor_name: "{name}"
  tensor_path: "{prefix}vectors.tsv"
  metadata_path: "{prefix}metadata.tsv"
}}
"""


def build_relation_table(table: EmbeddingTable) -> EmbeddingTable:
    """Return a link model's relation vectors as rows of the types "forward" and "inverse"."""
    types = assign_type_ranges(dict.fromkeys(("forward", "inverse"), len(table.relations)))
    vectors = table.require_relation_vectors()
    return replace(table, types=types, ids=2 * table.relations, vectors=vectors, biases=None)


def write_parquet(table: EmbeddingTable, names: Sequence[str], path: Path) -> None:
    """Write the columns id, type, name (if `names` is not empty), any bias, and embedding."""
    with open_with_deferred_errors(path) as file:
        _build_metadata(table, names).with_columns(
            embedding=pl.Series(table.vectors)
        ).write_parquet(file)


def write_npy(table: EmbeddingTable, names: Sequence[str], path: Path) -> None:
    """Write the matrix, and beside it a JSON file with the id and type of each row."""
    with open_with_deferred_errors(path) as file:
        np.save(file, table.vectors, allow_pickle=False)
    metadata = json.dumps(_build_metadata(table, names).to_dict(as_series=False))
    path.with_suffix(".ids.json").write_text(metadata, encoding="utf-8")


def write_word2vec(table: EmbeddingTable, path: Path) -> None:
    """Write word2vec's text format, in which a key has no whitespace."""
    rows = pl.DataFrame(table.vectors, orient="row")
    rows.insert_column(0, pl.Series("key", build_node_keys(table.types, table.ids, r"\s")))
    with open_with_deferred_errors(path) as file:
        file.write("{} {}\n".format(*table.vectors.shape).encode())
        rows.write_csv(file, include_header=False, separator=" ", quote_style="never")


def write_projector(table: EmbeddingTable, names: Sequence[str], directory: Path) -> None:
    """Write the files of TensorBoard's embedding projector, which does not support quoting."""
    config = _PROJECTOR_CONFIG.format(name="mooc-kg", prefix="")
    _write_projector_tensor(table, names, directory, "")
    if table.relations:
        config += _PROJECTOR_CONFIG.format(name="relations", prefix="relations.")
        _write_projector_tensor(build_relation_table(table), (), directory, "relations.")
    (directory / "projector_config.pbtxt").write_text(config)


def _write_projector_tensor(
    table: EmbeddingTable, names: Sequence[str], directory: Path, prefix: str
) -> None:
    metadata = escape_formulas(
        _build_metadata(table, names).with_columns(pl.col(pl.String).str.replace_all(r"\s", " "))
    )
    vectors = pl.DataFrame(table.vectors, orient="row")
    with open_with_deferred_errors(directory / f"{prefix}vectors.tsv") as file:
        vectors.write_csv(file, include_header=False, separator="\t")
    with open_with_deferred_errors(directory / f"{prefix}metadata.tsv") as file:
        metadata.write_csv(file, separator="\t", quote_style="never")


def _build_metadata(table: EmbeddingTable, names: Sequence[str]) -> pl.DataFrame:
    columns = {"id": table.ids, "type": expand_node_types(table.types)}
    columns |= {"name": list(names)} if names else {}
    return pl.DataFrame(columns | ({} if table.biases is None else {"bias": table.biases}))
