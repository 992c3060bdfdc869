import numpy as np
import pytest

from kg import sample
from kg.errors import InputError
from kg.graph import CourseGraph, Graph, require_course_graph
from kg.graph_file import load_graph, save_graph
from pipelines.build import build


@pytest.fixture(scope="module")
def graph():
    return build(sample.FOLDER)


def test_course_graph_survives_saving_and_loading(graph, tmp_path):
    save_graph(graph, tmp_path / "graph.h5")
    assert type(graph) is type(load_graph(tmp_path / "graph.h5")) is CourseGraph
    assert require_course_graph(graph) is graph


def test_course_graph_converts_between_nodes_and_indices(graph):
    lecture_indices = np.arange(len(graph.lecture_nodes))
    assert graph.get_lecture_node(lecture_indices).tolist() == list(graph.lecture_nodes)
    assert graph.get_lecture_index(graph.lecture_nodes[2]) == 2
    assert graph.get_course_index(graph.get_course_node(1)) == 1
    lectures = {course: graph.get_lectures_of_course(course) for course in graph.course_nodes}
    assert [node for nodes in lectures.values() for node in nodes] == list(graph.lecture_nodes)
    for course_index, node in zip(
        graph.curriculum.lecture_course, graph.lecture_nodes, strict=True
    ):
        assert graph.get_course_of_lecture(node) == graph.course_nodes[course_index]
        assert node in lectures[graph.course_nodes[course_index]]


def test_require_course_graph_rejects_general_graph():
    with pytest.raises(InputError, match="general: holds triples, not a catalogue"):
        require_course_graph(Graph.from_nodes({"entity": range(1)}, ["a"]), "general")
