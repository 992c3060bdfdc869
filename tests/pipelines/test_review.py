"""The review queue's ranking, and the routes that save and undo corrections."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg.correction_rows import Correction
from kg.corrections.file import CorrectionsFile
from kg.errors import InputError, WriteError
from kg.graph_file import load_graph
from pipelines.context import QueryContext
from pipelines.report.passages import PassageAnalyzer
from pipelines.review.decisions import ConflictError
from pipelines.review.duplicates import find_duplicates
from pipelines.review.journal import CorrectionJournal
from pipelines.review.ranking import QueueRanker
from tests.pipelines.reports import write_graph_and_table
from tests.pipelines.reviews import (
    BIOLOGY,
    CELL_TEXT,
    TOKEN,
    create_review_app,
    read_lines,
    write_review_files,
)

TestClient = pytest.importorskip("fastapi.testclient").TestClient
REQUEST_NUMBERS = count()


def fail_write(self, correction):
    raise WriteError("No space left on device")


class Reviewer:
    def __init__(self, app, name, token=TOKEN):
        headers = {"Authorization": f"Bearer {token}", "X-Reviewer": f"reviewer-{name}"}
        self.client = TestClient(app, base_url="http://127.0.0.1", headers=headers)

    def save_row(self, *cells, request_id=None, **options):
        request_id = request_id or f"request-{next(REQUEST_NUMBERS)}"
        body = dict(zip(("action", "subject", "object"), cells, strict=False))
        return self.client.put(f"/v1/review/corrections/{request_id}", json=body | options)

    def undo_request(self, request_id):
        return self.client.delete(f"/v1/review/corrections/{request_id}")

    def get_queue(self, **parameters):
        response = self.client.get("/v1/review/queue", params={"limit": 200, **parameters})
        return response.raise_for_status().json()

    def list_items(self):
        items = self.get_queue()["items"]
        return {(item["kind"], *(concept["id"] for concept in item["concepts"])) for item in items}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_review_files(tmp_path_factory.mktemp("review"))


@pytest.fixture(scope="module")
def app(files):
    return create_review_app(files, files[0].with_name("corrections.csv"))


@pytest.fixture
def path(app):
    app.state.settings.corrections.unlink(missing_ok=True)
    return app.state.settings.corrections


@pytest.fixture
def ann(app, path):
    return Reviewer(app, "ann")


@pytest.fixture
def bob(app, path):
    return Reviewer(app, "bob")


def test_priority_is_uncertainty_times_path_count(files):
    context = QueryContext(*files)
    graph, prerequisites = context.course_graph, context.get_prerequisites()
    cell, membrane, osmosis, enzyme = map(
        graph.ids.index, ["cell", "cell membrane", "osmosis", "enzyme"]
    )
    prerequisites.dag = nx.DiGraph()
    prerequisites.dag.add_edge(cell, membrane, score=0.85, labelled=False)
    prerequisites.dag.add_edge(membrane, osmosis, score=0.8, labelled=False)
    prerequisites.dag.add_edge(cell, enzyme, score=1.0, labelled=True)
    ranker = QueueRanker(context, PassageAnalyzer(graph, context.mention_index.matcher))
    items = ranker.rank_items()
    # The first edge is on the paths to the membrane and to osmosis: 2 x 0.15 exceeds 1 x 0.2.
    edges = [(i.concepts, i.path_count, i.priority) for i in items if i.kind == "prerequisite"]
    assert edges == [
        ((cell, membrane), 2, pytest.approx(0.3)),
        ((membrane, osmosis), 1, pytest.approx(0.2)),
    ]
    concepts = {graph.ids[i.concepts[0]]: i for i in items if i.kind == "concept"}
    assert concepts["cell"].path_count == 4
    assert concepts["stuff"].uncertainty > concepts["osmosis"].uncertainty
    assert "enzyme" not in concepts
    assert [i.priority for i in items] == sorted((i.priority for i in items), reverse=True)


@pytest.mark.parametrize(
    ("first", "second", "is_expected"),
    [
        ("auto-encoder", "Autoencoders", True),
        ("normalisation", "normalization", True),
        ("neural net", "neural network", True),
        ("recurrent net", "recurrent neural network", True),
        ("SGD", "stochastic gradient descent", True),
        ("BERT", "BERT model", True),
        ("L1 regularization", "L2 regularization", False),
        ("gradient ascent", "gradient descent", False),
        ("C", "C++", False),
        ("极限", "导数", False),
        ("?", "!", False),
    ],
)
def test_duplicates_need_related_names(files, first, second, is_expected):
    graph = load_graph(files[0])
    curriculum = replace(graph.curriculum, concept_origins=["mined", "mined"])
    graph = replace(graph, names=[first, second], curriculum=curriculum)
    pairs = list(find_duplicates(graph, np.array([[1, 0], [0.8, 0.6]], np.float32), [0, 1]))
    assert bool(pairs) == is_expected


def test_ontology_terms_with_one_stem_are_no_duplicates(files):
    graph = load_graph(files[0])
    curriculum = replace(graph.curriculum, concept_origins=["ontology"] * 3)
    graph = replace(graph, names=["token", "tokenizer", "tokens"], curriculum=curriculum)
    pairs = find_duplicates(graph, np.ones((3, 2), np.float32), [0, 1, 2])
    assert [pair[:2] for pair in pairs] == [(0, 2)]


def test_items_have_evidence_and_a_quotation(ann):
    items = ann.get_queue()["items"]
    assert {item["kind"] for item in items} == {"prerequisite", "duplicate", "concept"}
    assert all(item["evidence"] for item in items)
    [cell] = [item for item in items if [c["id"] for c in item["concepts"]] == ["cell"]]
    assert [(q["text"], q["lecture"]) for q in cell["quotations"]] == [(CELL_TEXT, "b1")]
    assert ann.get_queue(kind="duplicate", limit=1)["items"][0]["kind"] == "duplicate"


def test_concepts_with_one_name_are_shown_with_their_ids(ann, path):
    path.write_text("action,subject,object\nrename,cell-membranes,cell membrane\n")
    [item] = ann.get_queue(kind="duplicate")["items"]
    names = {concept["name"] for concept in item["concepts"]}
    assert names == {"cell membrane [cell membrane]", "cell membrane [cell-membranes]"}


def test_rows_written_by_hand_take_items_out_of_the_queue(ann, path):
    before = ann.list_items()
    edge = next(item for item in before if item[0] == "prerequisite" and "stuff" not in item)
    path.write_text(
        f"action;subject;object\naccept;{edge[2]};{edge[1]}\nremove;STUFF;\nrename;osmosis;Flow\n"
        "merge;unknown;cell\nrepair;cell;\n"
    )
    decided = {edge, ("concept", "osmosis"), *(item for item in before if "stuff" in item)}
    assert before - ann.list_items() == decided
    assert [row["request_id"] for row in ann.get_queue()["rows"]] == [None] * 5


def test_retry_adds_no_row_and_cannot_revive_an_undone_one(ann, path):
    for _ in range(2):
        response = ann.save_row("remove", "stuff", request_id="retried-request")
        assert (response.json(), read_lines(path)) == (
            {"row": 2, "is_own": True},
            ["remove,stuff,"],
        )
    assert ann.save_row("remove", "cell", request_id="retried-request").status_code == 409
    assert [ann.undo_request("retried-request").status_code for _ in range(2)] == [204, 204]
    assert ann.save_row("remove", "stuff", request_id="retried-request").status_code == 409
    assert read_lines(path) == []


def test_reviewers_see_each_other_and_undo_only_their_own(ann, bob, path):
    ann.save_row("reject", "cell", "osmosis", request_id="ann-rejects")
    assert not bob.save_row("reject", "cell", "osmosis", request_id="bob-rejects").json()["is_own"]
    conflict = bob.save_row("accept", "cell", "osmosis")
    assert conflict.status_code == 409
    assert "Row 2" in conflict.json()["detail"]
    assert [bob.undo_request(id_).status_code for id_ in ("ann-rejects", "bob-rejects")] == [
        409
    ] * 2
    assert [row["request_id"] for row in bob.get_queue()["rows"]] == [None]
    assert [row["request_id"] for row in ann.get_queue()["rows"]] == ["ann-rejects"]

    ann.undo_request("ann-rejects")
    bob.save_row("reject", "cell", "osmosis")
    ann.undo_request("ann-rejects")  # a late repeat
    assert read_lines(path) == ["reject,cell,osmosis"]


def test_overruled_verdict_is_restored_by_a_further_row(ann, bob, path, monkeypatch):
    accept, reject = ("accept", "cell", "osmosis"), ("reject", "cell", "osmosis")
    ann.save_row(*accept)
    assert bob.save_row(*reject).headers["X-Can-Overrule"] == "true"
    bob.save_row(*reject, overrule=True)
    with monkeypatch.context() as patch:
        patch.setattr(CorrectionsFile, "append_row", fail_write)
        ann.save_row(*accept, request_id="restored-verdict", overrule=True)
    for _ in range(2):  # the equal first row must not pass for this request's
        ann.save_row(*accept, request_id="restored-verdict", overrule=True)
        assert read_lines(path) == list(map(",".join, [accept, reject, accept]))
    ann.undo_request("restored-verdict")
    assert read_lines(path) == list(map(",".join, [accept, reject]))


def test_concurrent_writes_lose_and_repeat_no_row(ann, bob, path):
    names = [f"term {number}" for number in range(6)]
    with ThreadPoolExecutor(4) as pool:
        saves = [pool.submit(r.save_row, "add", name) for name in names for r in (ann, bob)]
    assert sum(save.result().json()["is_own"] for save in saves) == len(names)
    assert sorted(read_lines(path)) == [f"add,{name}," for name in names]


def test_failed_write_is_an_error_and_confers_no_ownership(ann, bob, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CorrectionsFile, "append_row", fail_write)
        response = ann.save_row("remove", "stuff", request_id="failed-request")
    assert (response.status_code, response.json()["detail"]) == (503, "No space left on device")
    assert ("concept", "stuff") in ann.list_items()
    assert bob.save_row("remove", "stuff").json()["is_own"]
    assert not ann.save_row("remove", "stuff", request_id="failed-request").json()["is_own"]
    ann.undo_request("failed-request")
    assert read_lines(path) == ["remove,stuff,"]


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        (("remove", "unknown"), 404),
        (("remove", "CELL"), 404),  # not an id
        (("remove", "lecture:b1"), 404),
        (("merge", "cell", "cell"), 422),
        (("merge", "cell", "stuff"), 409),
        (("rename", "cell", "Osmosis"), 422),
        (("rename", "cell", "a\nb"), 422),
        (("rename", "cell", " "), 422),
        (("add", "Cell"), 422),
        (("add", "x" * 1001), 422),
        (("repair", "cell"), 422),
    ],
)
def test_invalid_correction_changes_nothing(ann, path, cells, status):
    ann.save_row("remove", "stuff")
    assert ann.save_row(*cells).status_code == status
    assert read_lines(path) == ["remove,stuff,"]


@settings(max_examples=12)
@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from(["ann", "bob"]),
            st.sampled_from(["accept", "reject", "merge", "undo"]),
            st.permutations(["cell", "osmosis", "stuff"]),
        ),
        max_size=4,
    )
)
def test_file_holds_exactly_the_confirmed_rows(app, tmp_path_factory, steps):
    journal = CorrectionJournal(tmp_path_factory.mktemp("steps") / "corrections.csv")
    context, expected = app.state.loader.state.context, {}
    for number, (reviewer, action, concepts) in enumerate(steps):
        if action == "undo":
            for key in [key for key in expected if key[1] == reviewer][-1:]:
                journal.undo_request(*key)
                del expected[key]
            continue
        correction = Correction(action, *concepts[:2])
        with suppress(ConflictError):
            if journal.save_correction(context, correction, str(number), reviewer).is_own:
                expected[str(number), reviewer] = correction
    assert journal.file.read_rows() == list(expected.values())
    assert len(set(expected.values())) == len(expected)


def test_writes_need_the_token(app, ann, path):
    ann.save_row("remove", "stuff", request_id="guarded-request")
    without_token = Reviewer(app, "ann", token="wrong")
    assert without_token.save_row("remove", "cell").status_code == 401
    assert without_token.undo_request("guarded-request").status_code == 401
    assert read_lines(path) == ["remove,stuff,"]


def test_report_needs_the_token_off_loopback_and_has_no_review_without_a_file(files):
    app = create_review_app(files, None, allowed_hosts=("kg.example.org",))
    response = Reviewer(app, "ann", token="wrong").client.get("/")
    assert (response.status_code, "osmosis" in response.text) == (401, False)
    ann = Reviewer(app, "ann")
    page = ann.client.get("/").text
    assert ("osmosis" in page, "class ReviewView" in page) == (True, False)
    assert ann.save_row("remove", "stuff").status_code == 404


def test_server_refuses_a_table_of_another_kind(files):
    with pytest.raises(InputError, match=r"lectures\.csv"):
        create_review_app(files, files[0].parent / "source" / "lectures.csv")


def test_decisions_outlast_a_rebuild(ann, path, tmp_path):
    ann.save_row("merge", "cell-membranes", "cell membrane", request_id="before-rebuild")
    ann.save_row("reject", "cell membrane", "osmosis")
    ann.save_row("rename", "lecture:b1", "Cells")
    rows = [line.split(",") for line in path.read_text().splitlines()]
    rebuilt = write_graph_and_table(tmp_path, BIOLOGY | {"corrections": rows})
    ann = Reviewer(create_review_app(rebuilt, path), "ann")
    assert [row["status"] for row in ann.get_queue()["rows"]] == ["applied"] * 3
    items = ann.list_items()
    assert ("prerequisite", "cell", "cell membrane") in items
    assert ("prerequisite", "cell membrane", "osmosis") not in items
    # The merged id is now an alias: a stale page must not remove the concept that has it.
    assert ann.save_row("remove", "cell-membranes").status_code == 404
    assert ann.undo_request("before-rebuild").status_code == 204
    assert len(read_lines(path)) == 2
