import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import mooc_kg
from kg.exports.keys import build_node_keys
from kg.exports.pyg import read_pyg
from kg.graph import CATALOGUE_RELATIONS, Graph
from kg.table import EmbeddingTable, load_table
from pipelines.export import export

ID = st.text('a_%"<é=, \t\n\r\x07\x1c\x85\u2028😀', min_size=1, max_size=3)
EDGE = st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 2))


@pytest.fixture
def files(tmp_path):
    """A concept and a course share an id, and names hold characters that need escaping."""
    tables = {
        "concepts": pl.DataFrame({"id": ["k", "a b"], "name": ["=1+1", "<é>\x07\t&"]}),
        "lectures": pl.DataFrame({"id": ["007", "l"], "course": "k", "title": ["One", "Two"]}),
        "tags": pl.DataFrame({"lecture": ["007", "l"], "concept": ["k", "a b"]}),
    }
    graph = mooc_kg.build(None, tmp_path / "g.h5", tables=tables)
    mooc_kg.pretrain(graph, tmp_path / "t.h5", method="random", dim=3)
    return tmp_path / "g.h5", tmp_path / "t.h5"


EDGES = {
    ("lecture:007", "lecture-concept", "concept:k"),
    ("lecture:l", "lecture-concept", "concept:a b"),
    ("course:k", "course-concept", "concept:k"),
    ("course:k", "course-concept", "concept:a b"),
}
IDS = ["a b", "k", "007", "l", "k"]


def test_export_graphml_preserves_edges_and_names(files, tmp_path, kg):
    kg("export", files[0], "--to", "graphml", "-o", tmp_path / "g.graphml")
    for graph in nx.read_graphml(tmp_path / "g.graphml"), mooc_kg.load(*files).to_networkx():
        assert {(head, kind, tail) for head, tail, kind in graph.edges(data="relation")} == EDGES
        assert graph.nodes["concept:a b"] == {"type": "concept", "name": "<é> \t&"}


def test_export_pyg_preserves_ids_edges_and_vectors(files, tmp_path, kg):
    pytest.importorskip("torch_geometric")
    kg("export", files[0], "--to", "pyg", "--with", files[1], "-o", tmp_path / "g.safetensors")
    model = mooc_kg.load(*files)
    for data in read_pyg(tmp_path / "g.safetensors"), model.to_pyg():
        assert data.validate()
        assert data["lecture"].id == ["007", "l"]
        assert data["lecture", "lecture-concept", "concept"].edge_index.tolist() == [[0, 1], [1, 0]]
        np.testing.assert_array_equal(data["lecture"].x, model.vectors(type="lecture"))


def test_export_triples_round_trips_through_build(files, tmp_path, kg):
    kg("export", files[0], "--to", "triples", "-o", tmp_path / "out")
    graph = mooc_kg.build(tmp_path / "out")
    assert {(graph.ids[h], graph.relations[r], graph.ids[t]) for h, r, t in graph.edges} == EDGES
    assert graph.names[graph.ids.index("concept:k")] == "=1+1"
    rows = pd.read_csv(tmp_path / "out" / "train.tsv", sep="\t", header=None)
    assert set(map(tuple, rows.to_numpy())) == EDGES


def test_export_parquet_and_npy_preserve_ids_and_vectors(files, tmp_path, kg):
    vectors = mooc_kg.load(files[1]).vectors()
    kg("export", files[1], "--to", "parquet", "-o", tmp_path / "t.parquet")
    frame = pl.read_parquet(tmp_path / "t.parquet")
    np.testing.assert_array_equal(frame["embedding"].to_numpy(), vectors)
    kg("export", files[1], "--to", "npy", "-o", tmp_path / "t.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "t.npy"), vectors)
    assert frame["id"].to_list() == json.loads((tmp_path / "t.ids.json").read_text())["id"] == IDS


def test_export_word2vec_writes_the_text_format(files, tmp_path, kg):
    kg("export", files[1], "--to", "word2vec", "-o", tmp_path / "t.txt")
    header, *rows = (line.split(" ") for line in (tmp_path / "t.txt").read_text().splitlines())
    vectors = np.array([row[1:] for row in rows], np.float32)
    assert tuple(map(int, header)) == vectors.shape
    assert [row[0] for row in rows[:3]] == ["concept:a_b", "concept:k", "lecture:007"]
    np.testing.assert_array_equal(vectors, mooc_kg.load(files[1]).vectors())
    assert build_node_keys({"t": range(3)}, ["a b", "a_b", "%"], r"\s") == ["a%20b", "a_b", "%25"]


def test_export_projector_loads_in_tensorboard(files, tmp_path, kg):
    plugin = pytest.importorskip("tensorboard.plugins.projector.projector_plugin")
    kg("export", files[1], "--to", "projector", "--with", files[0], "-o", tmp_path / "out")
    config = plugin.ProjectorConfig()
    plugin.text_format.Parse((tmp_path / "out" / "projector_config.pbtxt").read_text(), config)
    vectors = plugin._read_tensor_tsv_file(str(tmp_path / "out" / config.embeddings[0].tensor_path))
    np.testing.assert_array_equal(vectors, mooc_kg.load(files[1]).vectors())
    lines = (tmp_path / "out" / config.embeddings[0].metadata_path).read_text("utf-8").split("\n")
    assert [lines[0], lines[2], len(lines)] == ["id\ttype\tname", "k\tconcept\t'=1+1", 7]


def test_export_rejects_an_input_as_output_and_a_wrong_kind(files, kg):
    graph, table = files
    assert "also an input" in kg("export", table, "--to", "npy", "-o", table, status=2)
    assert "also an input" in kg(
        "export", table, "--to", "npy", "--with", graph, "-o", graph, status=2
    )
    assert "takes a table" in kg("export", graph, "--to", "npy", "-o", "x.npy", status=2)


def test_export_triples_replaces_only_its_own_files(files, sample_files, tmp_path, kg):
    directory = tmp_path / "out"
    kg("export", sample_files[0], "--to", "triples", "-o", directory)
    kg("export", files[0], "--to", "triples", "-o", directory)
    assert sorted(path.name for path in directory.glob("[!.]*")) == ["entities.jsonl", "train.tsv"]
    assert "not written by" in kg(
        "export", files[0], "--to", "catalogue", "-o", directory, status=2
    )
    (directory / "train.tsv").write_text("my\town\tedge\n")
    assert "was edited" in kg("export", files[0], "--to", "triples", "-o", directory, status=2)


def test_export_pbg_never_mixes_edges_and_checkpoint_of_two_graphs(files, sample_files, tmp_path):
    def export_and_check_files(source):
        export(source, tmp_path / "out", to="pbg")
        names = "train/edges_0_0.h5", "checkpoint_version.txt"
        return [(tmp_path / "out" / name).exists() for name in names]

    transe_fields = {
        "relation_vectors": np.ones((10, 3), np.float32),
        "method": "transe",
    }
    table = replace(load_table(files[1]), relations=list(CATALOGUE_RELATIONS), **transe_fields)
    assert export_and_check_files(files[0]) == [True, False]
    assert export_and_check_files(table) == export_and_check_files(files[0]) == [True, True]
    assert export_and_check_files(sample_files[0]) == [True, False]
    assert export_and_check_files(table) == [False, True]


@pytest.mark.parametrize("method", ["distmult", "rotate"])
def test_export_pbg_rejects_a_table_with_another_scorer(files, tmp_path, method):
    relation_vectors = np.ones((10, 3), np.float32)
    table = replace(load_table(files[1]), method=method, relation_vectors=relation_vectors)
    with pytest.raises(mooc_kg.InputError, match=f"needs a TransE table, got method '{method}'"):
        export(table, tmp_path / "out", to="pbg")


@given(st.lists(ID, min_size=1, max_size=5, unique=True), st.data())
def test_export_round_trips_any_table(tmp_path_factory, ids, data):
    finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
    vectors = data.draw(arrays(np.float32, (len(ids), 2), elements=finite))
    table = EmbeddingTable({"t": range(len(ids))}, ids, vectors, "m", {}, "")
    directory = tmp_path_factory.mktemp("exports")
    for to in ("parquet", "npy", "word2vec", "projector"):
        export(table, directory / to, to=to)
    frame = pl.read_parquet(directory / "parquet")
    assert (
        frame["id"].to_list() == json.loads((directory / "npy.ids.json").read_text())["id"] == ids
    )
    words = [line.split() for line in (directory / "word2vec").read_text("utf-8").splitlines()[1:]]
    assert len({row[0] for row in words}) == len(ids)
    assert len((directory / "projector/metadata.tsv").read_bytes().splitlines()) == len(ids) + 1
    for actual in (
        frame["embedding"].to_numpy(),
        np.load(directory / "npy"),
        np.array([row[1:] for row in words], np.float32),
        np.loadtxt(directory / "projector/vectors.tsv", np.float32, ndmin=2),
    ):
        np.testing.assert_array_equal(actual, vectors)


@given(st.lists(ID, min_size=3, max_size=3, unique=True), st.sets(EDGE, min_size=1, max_size=6))
def test_export_preserves_any_edges_in_graphml_and_triples(tmp_path_factory, ids, edges):
    rows, directory = np.array(sorted(edges), np.int32), tmp_path_factory.mktemp("exports")
    nodes = Graph.from_nodes({"t": range(3)}, ids)
    graph = replace(nodes, relations=ids[:2], edges=rows, splits=np.zeros(len(rows), np.int8))
    for to in ("graphml", "triples"):
        export(graph, directory / to, to=to)
    loaded = nx.read_graphml(directory / "graphml", force_multigraph=True)
    index_by_key = {key: index for index, key in enumerate(loaded)}
    pairs = sorted((index_by_key[head], index_by_key[tail]) for head, tail in loaded.edges())
    assert pairs == sorted((head, tail) for head, _, tail in edges)
    keys = pl.read_ndjson(directory / "triples/entities.jsonl")["id"].to_list()
    lines = [
        line.decode().split("\t")
        for line in (directory / "triples/train.tsv").read_bytes().splitlines()
    ]
    assert [[keys.index(head), keys.index(tail)] for head, _, tail in lines] == rows[
        :, ::2
    ].tolist()
