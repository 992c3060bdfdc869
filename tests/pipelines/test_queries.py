import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mooc_kg
from kg import sample
from kg.table import EmbeddingTable, save_table

ANGLES = {"a": 0, "b": 10, "c": 50, "l1": 30, "l2": 31, "l3": 170, "k": 80}


@pytest.fixture
def files(write_source, tmp_path):
    """Vectors at known angles, of unequal lengths."""
    source = write_source(
        concepts_csv="id,name,aliases\na,Angle (plane),\nb,Limit,bound\nc,Chord,\n",
        lectures_csv="id,course,title\nl1,k,Intro\nl2,k,Intro\nl3,k,Limit\n",
    )
    graph = mooc_kg.build(source, tmp_path / "g.h5")
    radians = np.radians([ANGLES[node] for node in graph.ids])
    vectors = np.column_stack([np.cos(radians), np.sin(radians)]) * np.arange(1, 8)[:, None]
    table = EmbeddingTable(graph.types, graph.ids, vectors, "random", {}, graph.fingerprint)
    save_table(table, tmp_path / "t.h5")
    return tmp_path / "g.h5", tmp_path / "t.h5"


def test_similar_ranks_by_the_cosine(files, kg):
    results = json.loads(kg("similar", *files, "ANGLE", "-k", 3, "--json"))
    assert [(match["id"], match["type"]) for match in results] == [
        ("b", "concept"),
        ("l1", "lecture"),
        ("l2", "lecture"),
    ]
    assert results[1]["score"] == pytest.approx(3**0.5 / 2)


@pytest.mark.parametrize(
    ("query", "ids"),
    [("bound", "l1 l2 l3"), ("limit", "l1 l2 l3"), ("lecture:limit", "l2 l1"), ("l1", "l2 l3")],
)
def test_similar_resolves_names_aliases_and_types(files, kg, query, ids):
    results = json.loads(kg("similar", *files, query, "--type", "lecture", "--json"))
    assert [match["id"] for match in results] == ids.split()


def test_similar_rejects_unknown_and_ambiguous_names(files, kg):
    assert "concept:c  Chord" in kg("similar", *files, "chrod", status=2)
    assert "lecture:l1  Intro\n  lecture:l2  Intro" in kg("similar", *files, "intro", status=2)
    assert "no node type 'video'" in kg("similar", *files, "a", "--type", "video", status=2)


def test_similar_rejects_undecodable_text(files, kg):
    assert "not valid Unicode" in kg("similar", *files, "--text", "caf\udce9", status=2)


def test_similar_lists_each_duplicate_pair_once_in_order(files, kg):
    results = json.loads(kg("similar", *files, "--duplicates", "--json"))
    assert [(pair["other"], pair["id"]) for pair in results] == [
        ("l1", "l2"),
        ("l2", "l3"),
        ("l1", "l3"),
    ]


@pytest.mark.parametrize("options", [{}, {"dim": 24}, {"method": "transe", "epochs": 0}])
def test_search_finds_a_concept_by_its_own_text(sample_files, tiny_encoder, options):
    table = mooc_kg.pretrain(sample_files[0], encoder=tiny_encoder, **options)
    model = mooc_kg.load(sample_files[0], table)
    results = model.search(model.graph.get_documents("concept"), k=3, type="concept")
    is_own_concept = (
        results["id"].to_numpy().reshape(-1, 3) == model.nodes("concept")["id"].to_numpy()[:, None]
    )
    assert is_own_concept.any(axis=1).mean() > 0.8


def test_embeddings_answers_batched_queries_without_a_graph(files):
    model = mooc_kg.load(files[1])
    assert model.similar(pl.Series(["c", "a"]), k=1).select("query", "rank", "id").rows() == [
        ("c", 1, "l2"),
        ("a", 1, "b"),
    ]
    assert model.similar(k=1, type="concept")["id"].to_list() == ["b", "a", "b"]
    np.testing.assert_array_equal(model.vectors("a"), [[1, 0]])
    with pytest.raises(mooc_kg.InputError, match="needs the graph"):
        model.path("a")


def list_heavy_imports(files, calls):
    program = (
        f"import sys, mooc_kg; model = mooc_kg.load(*sys.argv[1:]); {calls};"
        "print(*{'torch', 'numba', 'scipy'} & set(sys.modules))"
    )
    return subprocess.check_output([sys.executable, "-c", program, *files], text=True).split()


def test_vectors_and_similar_do_not_import_torch(files):
    assert list_heavy_imports(files, "model.vectors('Limit'); model.similar()") == []


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_build_gives_the_same_graph_from_frames_and_files(read):
    tables = {path.stem: read(path) for path in sample.FOLDER.glob("*.csv")}
    built, expected = mooc_kg.build(tables=tables), mooc_kg.build(sample.FOLDER)
    assert built.fingerprint == expected.fingerprint
    np.testing.assert_array_equal(
        built.curriculum.views.lectures, expected.curriculum.views.lectures
    )


def test_embeddings_accepts_and_returns_pandas_frames(sample_files):
    model = mooc_kg.load(*sample_files, frames="pandas")
    pairs = pd.DataFrame({"prerequisite": ["gradient", "limit"], "concept": ["limit", "basis"]})
    assert model.prerequisites(pairs, pairs=pairs)["score"].tolist() == [1, 1]
    path = model.path(["basis", "limit"], prerequisites=pairs)
    assert path["id"].tolist() == ["gradient", "limit", "basis", "gradient", "limit"]
    views = pd.DataFrame({"learner": [7, 7], "lecture": ["calculus-1", "calculus-2"]})
    recommendations = model.recommend(views=views, k=1)
    assert recommendations.loc[0, ["learner", "lecture"]].tolist() == ["7", "calculus-3"]
    assert model.recommend(views["lecture"], k=1)["id"].tolist() == ["calculus-3"]


def test_recommend_and_update_do_not_import_torch(sample_files, tmp_path, monkeypatch):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    calls = "model.recommend('algebra-1'); model.update(model.graph)"
    assert "torch" not in list_heavy_imports(sample_files, calls)
