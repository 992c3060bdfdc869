"""Files that released versions wrote. Never regenerate them: add a directory for a new release."""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import mooc_kg
from kg.errors import InputError
from kg.graph_file import load_graph
from pipelines.evaluate.links import evaluate_links
from pipelines.info import summarize_file

V1 = Path(__file__).parent / "v1"


def test_load_graph_reads_every_field_of_version_1():
    graph = load_graph(V1 / "graph.h5")
    assert graph.ids == ["function", "limit", "导数", "007", "l2", "l3", "c"]
    assert (graph.names[4], graph.texts[4]) == ("Limits", "The limit of a function.")
    assert graph.edges[graph.edges[:, 1] == 0, ::2].tolist() == [
        [3, 0],
        [4, 0],
        [4, 1],
        [5, 1],
        [5, 2],
    ]
    assert graph.complexity == pytest.approx([2 / 3, 2 / 3, 1 / 3])
    curriculum = graph.curriculum
    assert (curriculum.module_titles, curriculum.lecture_module.tolist()) == (["Start"], [0, 0, -1])
    assert curriculum.concept_lists["aliases"] == [[], ["bound"], []]
    assert curriculum.prerequisites.tolist() == [[0, 1, 1], [1, 0, 0]]
    assert curriculum.views.lectures.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("name", "semantic_dim"), [("moocrep", 10), ("rote", 4)])
def test_load_queries_a_version_1_table(name, semantic_dim):
    model = mooc_kg.load(V1 / "graph.h5", V1 / f"{name}.h5")
    with h5py.File(V1 / f"{name}.h5") as file:
        np.testing.assert_array_equal(model.vectors(type="lecture"), file["lecture/embedding"])
    assert model.table.semantic_dim == semantic_dim
    steps = model.path("limit")["id"].to_list()
    assert [step for step in steps if not step.startswith("ontology:")] == ["function", "limit"]
    assert model.recommend("007", k=1)["id"].to_list() == ["l2"]
    np.testing.assert_array_equal(model.update(model.graph).vectors(), model.vectors())


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0", "0.4.0"])
def test_load_queries_the_sample_files_of_each_release(release):
    directory = V1.with_name(f"v1-{release}")
    summary = summarize_file(directory / "graph.h5")
    assert summary["nodes"] == {"concept": 40, "lecture": 37, "course": 4}
    assert (summary["prerequisite_labels"], summary["views"]) == (642, 1835)
    model = mooc_kg.load(directory / "graph.h5", directory / "moocrep.h5")
    with h5py.File(directory / "moocrep.h5") as file:
        np.testing.assert_array_equal(model.vectors(type="concept"), file["concept/embedding"])
    np.testing.assert_array_equal(model.table.digests, model.graph.compute_node_digests())
    assert model.path("gradient descent")["id"].to_list()[-1] == "gradient descent"
    np.testing.assert_array_equal(model.update(model.graph).vectors(), model.vectors())


def test_evaluate_links_ranks_a_released_table_as_its_release_did():
    directory = V1.with_name("v1-0.4.0")
    result = evaluate_links(directory / "triples.h5", directory / "complex.h5")[0]
    assert result.metrics["mrr"] == pytest.approx(2 / 3)


def test_load_graph_fingerprint_matches_the_content():
    graph = load_graph(V1.with_name("v1-0.3.0") / "graph.h5")
    assert replace(graph).fingerprint == graph.fingerprint


def test_summarize_file_rejects_corruption_that_hangs_hdf5(tmp_path):
    content = (V1 / "moocrep.h5").read_bytes()
    first_string = content.index(b"GCOL") + 16
    path = tmp_path / "table.h5"
    path.write_bytes(content[:first_string] + bytes(32) + content[first_string + 32 :])
    with pytest.raises(InputError, match="damaged"):
        summarize_file(path)


@pytest.mark.parametrize(
    ("name", "original", "corrupted"),
    [
        ("graph", b'"concept": 3', b'"concept": 2'),
        ("graph", b"The limit", b"The limp!"),
        ("moocrep", b'["concept"', b'["concert"'),
    ],
)
def test_summarize_file_detects_corruption_without_a_checksum(tmp_path, name, original, corrupted):
    path = tmp_path / "file.h5"
    path.write_bytes((V1 / f"{name}.h5").read_bytes().replace(original, corrupted))
    with pytest.raises(InputError, match="damaged"):
        summarize_file(path)
