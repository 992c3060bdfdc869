import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from encoders.layout import compute_layout
from kg.construction.mention_index import MentionIndex
from pipelines.context import QueryContext
from pipelines.inputs import resolve_graph
from pipelines.paths import find_path
from pipelines.report import selection
from pipelines.report.passages import PassageAnalyzer, extract_quote_context
from pipelines.report.writer import write_report
from tests.pipelines.reports import (
    SCIENCE,
    load_graph_with_moments,
    read_page_data,
    write_graph_and_table,
)

NO_MOMENTS = dict.fromkeys(["start", "page", "url", "taught_start", "taught_page", "taught_url"])
EARLY = NO_MOMENTS | {
    "kind": "early use",
    "course": "bio",
    "concept": "enzyme",
    "needed_by": ["glycolysis"],
    "used_in": "b1",
    "quote": "In glycolysis an enzyme splits sugar.",
    "named_in": 1,
    "taught_in": "b3",
}
GAP = NO_MOMENTS | {
    "kind": "gap",
    "course": "bio",
    "concept": "molecule",
    "needed_by": ["osmosis"],
    "used_in": "b2",
    "quote": "By osmosis, a molecule of water crosses.",
    "named_in": 1,
    "taught_in": "c1",
}
OVERLAP = {
    "kind": "overlap",
    "course": "chem",
    "other": "bio",
    "share": 2 / 3,
    "lectures": [["c2", "b4"], ["c3", "b5"]],
}


@pytest.fixture(scope="module")
def science(tmp_path_factory):
    return write_graph_and_table(tmp_path_factory.mktemp("science"), SCIENCE)


def compute_findings(directory, **changes):
    return write_report(
        *write_graph_and_table(directory, SCIENCE | changes), directory / "report.html"
    ).findings


def read_selected_nodes(page, node_type):
    nodes = read_page_data(page)["nodes"].values()
    return {node["id"]: node for node in nodes if node["type"] == node_type and "position" in node}


@pytest.mark.parametrize("options", [[], ["--no-labels"]])
def test_report_finds_exactly_the_three_planted_faults(kg, science, tmp_path, options):
    output = kg("report", *science, "-o", tmp_path / "report.html", "--json", *options)
    assert json.loads(output) == [EARLY, GAP, OVERLAP]


def test_write_report_links_findings_to_their_moments(science, tmp_path):
    graph = load_graph_with_moments(science[0])
    early, gap, overlap = write_report(graph, science[1], tmp_path / "report.html").findings
    assert (early["start"], early["url"]) == (65, "https://video.example/b1#t=65")
    assert (gap["taught_start"], gap["taught_url"]) == (65, "https://video.example/c1#t=65")
    assert overlap == OVERLAP


@given(*[st.text("ab .(\n", max_size=400)] * 2)
def test_extract_quote_context_returns_the_adjacent_text(prefix, suffix):
    before, after = extract_quote_context(f"{prefix}Q (x)\n y.{suffix}", "Q (x) y.")
    assert prefix.endswith(before.removeprefix("…"))
    assert suffix.startswith(after.removesuffix("…"))
    assert (before == prefix, after == suffix) == (len(prefix) <= 240, len(suffix) <= 240)


def test_write_report_finds_nothing_in_a_corrected_course(tmp_path):
    header, glycolysis, osmosis, enzymes, *_, molecules, _, _ = SCIENCE["lectures"]
    lectures = [header, ("b0", "bio", *molecules[2:]), enzymes, glycolysis, osmosis]
    assert compute_findings(tmp_path, lectures=lectures) == []


def test_write_report_counts_an_inline_definition_as_coverage(tmp_path):
    lectures = list(SCIENCE["lectures"])
    lectures[1] = (*lectures[1][:3], "Glycolysis needs a protein called an enzyme.")
    lectures[2] = (*lectures[2][:3], "A molecule is a group of atoms. Osmosis moves them.")
    assert compute_findings(tmp_path, lectures=lectures) == [OVERLAP]


def test_write_report_finds_a_labelled_prerequisite_without_mentions(tmp_path):
    concepts = [*SCIENCE["concepts"], ("oxygen", "")]
    labels = [("prerequisite", "concept"), ("oxygen", "glycolysis")]
    findings = compute_findings(tmp_path, concepts=concepts, prerequisites=labels)
    unmentioned = {
        "concept": "oxygen",
        "needed_by": ["glycolysis", "combustion"],
        "used_in": "b1",
        "quote": "",
    }  # the second is the ontology's
    assert GAP | unmentioned | {"named_in": 0, "taught_in": None} in findings


def test_report_uses_only_the_reviewed_prerequisites(kg, science, tmp_path):
    reviewed, page = tmp_path / "reviewed.csv", tmp_path / "report.html"
    reviewed.write_text("prerequisite,concept\nmolecule,osmosis\n")
    output = kg("report", *science, "-o", page, "--prerequisites", reviewed, "--json")
    assert json.loads(output) == [GAP, OVERLAP]
    assert read_selected_nodes(page, "concept")["glycolysis"]["prerequisites"] == []
    assert "also an input" in kg("report", *science, "-o", reviewed, "--labels", reviewed, status=2)


@pytest.mark.parametrize("options", [[], ["--no-labels"]])
def test_report_matches_kg_prerequisites_and_kg_path(kg, sample_files, tmp_path, options):
    page = tmp_path / "report.html"
    kg("report", *sample_files, "-o", page, *options)
    ids = {int(node_key): node["id"] for node_key, node in read_page_data(page)["nodes"].items()}
    concepts = read_selected_nodes(page, "concept")
    rows = json.loads(kg("prerequisites", *sample_files, "--json", *options))
    assert rows
    assert {(row["prerequisite"], row["concept"], row["evidence"]) for row in rows} == {
        (ids[other], name, evidence)
        for name, concept in concepts.items()
        for other, _, evidence in concept["prerequisites"]
    }
    context = QueryContext(*sample_files)
    prerequisites = context.get_prerequisites([] if options else None)
    for name, concept in concepts.items():
        steps = [(ids[step], ids.get(lecture)) for step, _, lecture in concept["path"]]
        expected = find_path(context, prerequisites, f"concept:{name}")
        assert steps == [(step.id, step.lecture) for step in expected]


def test_write_report_is_independent_of_views(sample_files, tmp_path):
    graph = resolve_graph(sample_files[0])
    views = graph.curriculum.views
    assert len(views.lectures)
    other_views = replace(views, lectures=np.zeros_like(views.lectures))
    other = replace(graph, curriculum=replace(graph.curriculum, views=other_views))
    first = write_report(graph, sample_files[1], tmp_path / "first.html").path
    second = write_report(other, sample_files[1], tmp_path / "second.html").path
    assert first.read_bytes() == second.read_bytes()


def test_write_report_selects_whole_courses_within_the_limits(science, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "MAX_LECTURES", 6)
    monkeypatch.setattr(selection, "MAX_CONCEPTS", 2)
    report = write_report(*science, tmp_path / "report.html")
    assert list(read_selected_nodes(report.path, "lecture")) == ["b1", "b2", "b3", "b4", "b5"]
    assert list(read_selected_nodes(report.path, "concept")) == ["enzyme", "molecule"]
    assert "1 of 2 courses, 5 of 8 lectures, 2 of 5 concepts" in report.notes[0]
    assert read_page_data(report.path)["warnings"] == report.notes


def test_report_shows_only_the_requested_courses(kg, science, tmp_path):
    page = tmp_path / "report.html"
    assert json.loads(kg("report", *science, "-o", page, "--course", "chem", "--json")) == [OVERLAP]
    assert list(read_selected_nodes(page, "concept")) == ["combustion", "molecule"]
    assert "chem" in kg("report", *science, "-o", page, "--course", "chme", status=2)


def test_report_rejects_a_graph_of_triples(kg, write_source, science, tmp_path):
    kg("build", write_source(train_tsv="a\tr\tb\nb\tr\tc\n"), "-o", tmp_path / "triples.h5")
    page = tmp_path / "report.html"
    assert "triples" in kg("report", tmp_path / "triples.h5", science[1], "-o", page, status=2)
    assert not page.exists()


@pytest.mark.parametrize(
    ("name", "title", "is_lesson"),
    [
        ("matrix", "Lecture 4: Matrices", True),
        ("fluid", "What is a fluid?", True),
        ("density", "Fluids, densities and pressure", True),
        ("导数", "第3讲 导数", True),
        ("arithmetic", "Clock arithmetic", False),
        ("limit", "Limits at infinity", False),
    ],
)
def test_has_heading_requires_the_name_alone(tmp_path, name, title, is_lesson):
    lectures = [("id", "course", "title"), ("l", "c", title)]
    path, _ = write_graph_and_table(
        tmp_path, {"concepts": [("name",), (name,)], "lectures": lectures}
    )
    graph = resolve_graph(path)
    assert PassageAnalyzer(graph, MentionIndex(graph).matcher).has_heading(0, 1) == is_lesson


def test_compute_layout_separates_clusters():
    rng, clusters = np.random.default_rng(0), np.arange(200) % 5
    vectors = rng.normal(size=(5, 32))[clusters] + rng.normal(size=(200, 32)) / 2
    positions = compute_layout(vectors.astype(np.float32), np.zeros(200, int))
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    assert (clusters[distances.argsort(axis=1)[:, 1:6]] == clusters[:, None]).all()


@given(st.integers(0, 14), st.integers(1, 3), st.sampled_from([0, 1]), st.integers(0, 9))
def test_compute_layout_maps_any_vectors_into_the_unit_square(count, dim, scale, seed):
    vectors = scale * np.random.default_rng(seed).integers(-1, 2, (count, dim))
    positions = compute_layout(vectors.astype(np.float32), np.arange(count) // 12)
    assert positions.shape == (count, 2)
    assert ((positions >= 0) & (positions <= 1)).all()
