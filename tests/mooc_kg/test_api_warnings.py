import json
from dataclasses import replace

import polars as pl
import pytest

import mooc_kg
from kg.table import load_table, save_table
from pipelines.info import summarize_file

LECTURES = (
    "id,course,title,text\na,c,limit,A limit of a sum.\nb,c,Other,Nothing.\nd,c,Sums,A sum.\n"
)
CONCEPTS = "name\nlimit\nsum\nintegral\n"
LABELS = "prerequisite,concept\nlimit,sum\nlimit,missing\n"


@pytest.fixture
def source(write_source):
    return write_source(lectures_csv=LECTURES, concepts_csv=CONCEPTS, prerequisites_csv=LABELS)


def test_build_warns_as_the_command_does(source, tmp_path, kg):
    summary = json.loads(kg("build", source, "-o", tmp_path / "graph.h5", "--json"))
    with pytest.warns(UserWarning) as records:
        mooc_kg.build(source, tmp_path / "graph.h5")
    messages = [str(record.message) for record in records]
    assert messages == summary["warnings"]
    assert messages[0].startswith("prerequisites.csv")
    assert messages[1:] == [
        "graph.h5: 1 lecture with no concept: 'b'",
        "graph.h5: 1 concept that no lecture mentions: 'integral'",
    ]
    assert {record.filename for record in records} == {__file__}


def test_build_names_the_sources_without_an_output(source):
    with pytest.warns(UserWarning) as records:
        mooc_kg.build(source)
    assert str(records[1].message) == "source: 1 lecture with no concept: 'b'"


def test_info_names_a_renamed_table(sample_files, tmp_path):
    table = load_table(sample_files[1])
    table.get_type_vectors("course")[0] = 0
    save_table(table, tmp_path / "old.h5")
    path = (tmp_path / "old.h5").rename(tmp_path / "new.h5")
    assert summarize_file(path)["warnings"] == ["new.h5: 1 of the course vectors are all zeros"]


def test_pretrain_warns_of_degenerate_vectors(sample_files, monkeypatch):
    table = load_table(sample_files[1])
    table = replace(table, vectors=table.vectors * 0 + 1)
    monkeypatch.setattr("mooc_kg.training.train_table", lambda *_, **__: table)
    with pytest.warns(UserWarning) as records:
        mooc_kg.pretrain(sample_files[0], "table.h5")
    assert str(records[0].message) == "table.h5: every concept has the same vector"


def test_similar_warns_of_an_ambiguous_name(write_source, tmp_path, tiny_encoder):
    lectures = "id,course,title,text\nlimit,c,One,A limit.\nb,c,Two,A sum.\n"
    source = write_source(lectures_csv=lectures, concepts_csv="name\nlimit\nsum\n")
    graph = mooc_kg.build(source, tmp_path / "graph.h5")
    model = mooc_kg.load(graph, mooc_kg.pretrain(graph, method="bert", encoder=tiny_encoder))
    with pytest.warns(UserWarning, match=r"graph.h5: 'limit' is taken as .*\n  lecture:limit"):
        model.similar(iter(["limit"]))


def test_path_warns_of_a_cycle_at_the_callers_line(sample_files):
    cycle = pl.DataFrame({"prerequisite": ["limit", "basis"], "concept": ["basis", "limit"]})
    with pytest.warns(UserWarning, match="cycle") as records:
        mooc_kg.load(*sample_files).path("limit", prerequisites=cycle)
    assert records[0].filename == __file__
