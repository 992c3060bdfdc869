import json

import pytest

from kg.construction.wiki_links import build_concept_link_matrix, count_links
from pipelines.build import build


@pytest.fixture
def build_graph(write_source, tmp_path):
    def build_from_records(*concepts):
        lines = "\n".join(map(json.dumps, concepts))
        return build(write_source(concepts_jsonl=lines), tmp_path / "graph.h5")

    return build_from_records


def get_linked_ids(graph):
    rows, columns = build_concept_link_matrix(graph).nonzero()
    return {(graph.ids[row], graph.ids[column]) for row, column in zip(rows, columns, strict=True)}


def test_build_concept_link_matrix_counts_each_link_once(build_graph):
    graph = build_graph(
        {"name": "Circle", "links": ["Point", "Wheel", "wheel", "Circle"], "backlinks": ["Arc"]},
        {"name": "Point", "backlinks": ["Circle", "Pencil", "Wheel"]},
        {"name": "Arc"},
    )
    assert get_linked_ids(graph) == {("Circle", "Point"), ("Arc", "Circle")}
    assert build_concept_link_matrix(graph).data.tolist() == [1, 1]
    counts = dict(zip(graph.ids, zip(*count_links(graph), strict=True), strict=True))
    assert counts == {"Circle": (1, 2), "Point": (3, 0), "Arc": (0, 1)}


@pytest.mark.parametrize(
    ("title", "target"),
    [
        ("linear_algebra", "la"),
        ("Linear  algebra#History", "la"),
        ("Matrix theory", "la"),
        ("Set (mathematics)", "Set (mathematics)"),
        ("set", "Set (mathematics)"),
        ("SET", None),
        ("Set (music)", None),
        ("C#", "sharp"),
        ("C#Syntax", "c"),
        ("Shared alias", None),
        ("#Section", None),
    ],
)
def test_build_concept_link_matrix_normalizes_titles(build_graph, title, target):
    graph = build_graph(
        {"id": "source", "name": "Source", "links": [title]},
        {"id": "la", "name": "Linear Algebra", "aliases": ["matrix theory", "Set", "Shared alias"]},
        {"id": "Set (mathematics)", "name": "Set", "aliases": ["Shared alias"]},
        {"id": "sharp", "name": "C#"},
        {"id": "c", "name": "C"},
    )
    assert get_linked_ids(graph) == ({("source", target)} if target else set())


def test_build_concept_link_matrix_is_zero_without_links(build_graph):
    graph = build_graph({"name": "Circle"}, {"name": "Point"})
    assert build_concept_link_matrix(graph).toarray().tolist() == [[0, 0], [0, 0]]
    assert [counts.tolist() for counts in count_links(graph)] == [[0, 0], [0, 0]]
