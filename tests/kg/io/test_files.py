import json
import shutil
from dataclasses import fields, is_dataclass, replace
from unittest.mock import patch

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg import sample
from kg.errors import InputError, TrainingError
from kg.graph import Graph, assign_type_ranges
from kg.graph_file import load_graph, save_graph
from kg.io.files import read_text
from kg.io.memmap import write_temporary_memmap
from kg.table import EmbeddingTable, load_table, save_table, summarize_table
from pipelines.build import build
from pipelines.info import summarize_file

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)


def to_comparable(value):
    """Convert a graph or table to nested values that `==` compares exactly."""
    if is_dataclass(value):
        return {field.name: to_comparable(getattr(value, field.name)) for field in fields(value)}
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


@st.composite
def generate_graphs(draw):
    names = draw(st.lists(TEXT.filter(bool), min_size=1, max_size=3, unique=True))
    types = assign_type_ranges({name: draw(st.integers(name == names[0], 4)) for name in names})
    node_count = sum(map(len, types.values()))
    columns = [draw(st.lists(TEXT, min_size=node_count, max_size=node_count)) for _ in range(3)]
    relations = draw(st.lists(TEXT, min_size=1, max_size=3, unique=True))
    rng, edge_count = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(0, 20))
    edges = rng.integers(
        [node_count, len(relations), node_count], size=(edge_count, 3), dtype=np.int32
    )
    splits = rng.integers(3, size=edge_count, dtype=np.int8)
    return Graph(types, *columns, relations, edges, np.zeros(0, np.float32), splits, notes=[])


def test_load_graph_round_trips_a_catalogue(sample_files):
    built, loaded = build(sample.FOLDER), load_graph(sample_files[0])
    assert (to_comparable(loaded), loaded.fingerprint) == (to_comparable(built), built.fingerprint)


@given(generate_graphs(), st.integers(1, 5), st.sampled_from([3, 2**18]), st.booleans())
def test_save_graph_and_save_table_round_trip_any_content(
    tmp_path_factory, graph, dim, chunk_bytes, has_relations
):
    rng = np.random.default_rng(dim)
    vectors = rng.standard_normal((len(graph.ids), dim), np.float32)
    table = EmbeddingTable(graph.types, graph.ids, vectors, "m", {"é": [1]}, graph.fingerprint)
    if has_relations:
        relation_vectors = rng.standard_normal((2 * len(graph.relations), dim), np.float32)
        table = replace(table, relations=graph.relations, relation_vectors=relation_vectors)
        table = replace(table, biases=vectors[:, 0], digests=graph.compute_node_digests())
    directory = tmp_path_factory.mktemp("files")
    with patch("kg.io.hdf5._CHUNK_BYTES", chunk_bytes):
        save_graph(graph, directory / "graph.h5")
        save_table(table, directory / "table.h5")
    loaded = load_graph(directory / "graph.h5")
    assert to_comparable(loaded) == to_comparable(graph)
    assert to_comparable(load_table(directory / "table.h5", loaded)) == to_comparable(table)


def test_save_table_and_summarize_table_process_a_memmap_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("kg.io.memmap._BLOCK_BYTES", 16)
    rows = np.array([[1, 1]] * 5 + [[0, 0], [2, 3], [0, 0], [4, 5]], np.float32)
    vectors = write_temporary_memmap(np.array_split(rows, 4), 2, tmp_path)
    table = EmbeddingTable(
        {"a": range(5), "b": range(5, 9)}, list("abcdefghi"), vectors, "m", {}, ""
    )
    save_table(table, tmp_path / "table.h5")
    np.testing.assert_array_equal(load_table(tmp_path / "table.h5").vectors, rows)
    assert summarize_table(table)["warnings"] == [
        "every a has the same vector",
        "2 of the b vectors are all zeros",
    ]


def test_save_table_writes_the_documented_hdf5_layout(sample_files):
    with h5py.File(sample_files[1]) as file:
        assert list(file) == ["concept", "lecture", "course"]
        assert file["lecture/id"].asstr()[0] == "algebra-1"
        assert (file["course/embedding"].shape, file["course/embedding"].dtype) == ((4, 128), "f4")
        assert (file.attrs["format_version"], file.attrs["method"]) == (1, "moocrep")
        assert file.attrs["graph_fingerprint"] == load_graph(sample_files[0]).fingerprint
        assert json.loads(file.attrs["settings"])["seed"] == 0
        assert "torch" in json.loads(file.attrs["versions"])


def test_save_table_preserves_any_type_name(sample_files, tmp_path):
    types = {"/people/person": range(40), "_relations": range(40, 77), ".": range(77, 81)}
    table = replace(load_table(sample_files[1]), types=types, ontology_matches=None)
    save_table(table, tmp_path / "table.h5")
    assert to_comparable(load_table(tmp_path / "table.h5")) == to_comparable(table)


def test_save_table_rejects_nan(sample_files, tmp_path):
    table = load_table(sample_files[1])
    table.vectors[3, 3] = np.nan
    with pytest.raises(TrainingError):
        save_table(table, tmp_path / "table.h5")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file_index", [0, 1])
def test_summarize_file_detects_bit_flips_and_truncation(sample_files, tmp_path, file_index):
    path, original = tmp_path / "file.h5", sample_files[file_index].read_bytes()
    offsets = np.random.default_rng(0).integers(len(original), size=150).tolist()
    corrupted = [
        original[:i] + bytes([original[i] ^ 4]) + original[i + 1 :] for i in (*offsets, -2, -12)
    ]
    for content in (*corrupted, *(original[:i] for i in offsets), original[:-900] + bytes(900)):
        path.write_bytes(content)
        with pytest.raises(InputError, match="cut off or damaged"):
            summarize_file(path)


def test_load_table_accepts_an_edited_file_only_if_it_is_valid(sample_files, tmp_path):
    path = shutil.copy(sample_files[1], tmp_path)
    with h5py.File(path, "r+") as file:
        del file["course/embedding"]
        file["course"].create_dataset("embedding", data=np.ones((4, 128)), compression="gzip")
    assert (load_table(path).get_type_vectors("course") == 1).all()
    with h5py.File(path, "r+") as file:
        del file["course/embedding"]
        file["course/embedding"] = np.ones((3, 128))
    with pytest.raises(InputError, match="damaged"):
        load_table(path)


def test_load_graph_rejects_an_invalid_view_lecture_index(sample_files, tmp_path):
    path = shutil.copy(sample_files[0], tmp_path)
    with h5py.File(path, "r+") as file:
        file["curriculum/view_lectures"][0] = -1
    with pytest.raises(InputError, match="damaged"):
        load_graph(path)


def test_load_graph_rejects_other_formats_and_newer_versions(sample_files, tmp_path):
    path, original = tmp_path / "graph.h5", sample_files[0].read_bytes()
    h5py.File(path, "w").close()
    for content in (path.read_bytes(), b"", b"id,name\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a graph"):
            load_graph(path)
    with pytest.raises(InputError, match="is a table, not a graph"):
        load_graph(sample_files[1])
    path.write_bytes(original)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="Upgrade"):
        load_graph(path)


def test_read_text_detects_utf8_after_a_long_ascii_line(tmp_path):
    text = "a" * 300_000 + " “quoted” μ"
    (tmp_path / "long.txt").write_bytes(text.encode())
    assert read_text(tmp_path / "long.txt") == text
