"""Data frames are read in memory, with the checks that files get."""

import polars as pl
import pytest

import mooc_kg
from kg.errors import InputError
from pipelines.build import build

LECTURES = {"id": [1.0, 2.0], "course": ["c", "c"], "title": [" Sets ", "Limits"]}
TRIPLES = {"head": ["a", "b"], "relation": ["r", "r"], "tail": ["b", "c"]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("table", "columns"), [("lectures", LECTURES), ("train", TRIPLES)])
def test_build_reads_a_frame_like_its_parquet_file(tmp_path, monkeypatch, table, columns):
    frame, path = pl.DataFrame(columns), tmp_path / f"{table}.parquet"
    frame.write_parquet(path)
    expected = build(path, mine=0)
    monkeypatch.setattr(pl.DataFrame, "write_parquet", None)  # no temporary file is possible
    graph = mooc_kg.build(tables={table: frame}, mine=0)
    assert (graph.fingerprint, graph.notes) == (expected.fingerprint, expected.notes)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [1, 1]}, "row 2: the id '1' is already used in row 1"),
        ({"title": ["Sets", None]}, "row 2: the 'title' cell is empty"),
    ],
)
def test_build_rejects_an_invalid_frame_by_row(columns, message):
    with pytest.raises(InputError, match=f"^lectures.parquet, {message}"):
        mooc_kg.build(tables={"lectures": pl.DataFrame(LECTURES | columns)})
