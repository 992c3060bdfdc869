"""A small catalogue with known review items, and an application that serves it."""

from dataclasses import replace

import pytest

from kg.graph_file import load_graph, save_graph
from tests.pipelines.reports import write_graph_and_table

pytest.importorskip("fastapi", reason="pip install 'mooc-kg[serve]'")

TOKEN = "t" * 16
MARKUP = "<img src=x onerror=alert(1)>"
CELL_TEXT = "A cell is the unit of life, and every cell has a thin membrane around it."
# "enzyme" is listed. The others are marked as mined, so they are in doubt.
BIOLOGY = {
    "concepts": [
        ("name", "description"),
        ("cell", "The unit of life."),
        ("cell membrane", "The boundary of a cell."),
        ("cell-membranes", "The boundary of a cell."),
        ("osmosis", "The passage of water through a cell membrane."),
        ("stuff", ""),
        (MARKUP, MARKUP),
        ("enzyme", "A protein in a cell."),
    ],
    "lectures": [
        ("id", "course", "title", "text"),
        ("b1", "bio", "Cell", f"{CELL_TEXT} A cell holds stuff. A cell divides."),
        ("b2", "bio", "Cell membrane", "The cell membrane of a cell lets stuff in and out again."),
        ("b3", "bio", "Osmosis", "By osmosis, water crosses the cell membrane of a living cell."),
        ("b4", "bio", MARKUP, f"An enzyme in a cell. The page says {MARKUP} and nothing else."),
    ],
    "prerequisites": [("prerequisite", "concept"), ("cell", "enzyme")],
}


def write_review_files(directory):
    graph_path, table_path = write_graph_and_table(directory, BIOLOGY)
    graph = load_graph(graph_path)
    origins = ["" if graph.ids[node] == "enzyme" else "mined" for node in graph.concept_nodes]
    graph_path.unlink()
    save_graph(
        replace(graph, curriculum=replace(graph.curriculum, concept_origins=origins)), graph_path
    )
    return graph_path, table_path


def create_review_app(files, corrections, **settings):
    from pipelines.server.app import create_app
    from pipelines.server.settings import ServerSettings

    return create_app(ServerSettings(*files, corrections=corrections, token=TOKEN, **settings))


def read_lines(path):
    """Return the lines of a corrections file after its header."""
    return path.read_text("utf-8").splitlines()[1:] if path.exists() else []
