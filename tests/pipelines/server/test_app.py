"""The application, called in process."""

import asyncio
import json
import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
from fastapi import Depends
from fastapi.testclient import TestClient
from httpx2 import ASGITransport, AsyncClient
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from kg.graph_file import load_graph, save_graph
from kg.table import load_table, save_table
from pipelines.build import build
from pipelines.pretrain import pretrain
from pipelines.server.app import create_app
from pipelines.server.dependencies import require_token
from pipelines.server.settings import ServerSettings

TOKEN = "0123456789abcdef"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
ORIGIN = "https://lms.example.org"


def create_client(*files, **options):
    return TestClient(create_app(ServerSettings(*files, **options)), base_url="http://127.0.0.1")


def get_ids(response):
    assert response.status_code == 200, response.text
    return [row["id"] for row in response.json()]


@pytest.fixture(scope="module")
def client(sample_files):
    return create_client(*sample_files, token=TOKEN, has_access_log=True)


@pytest.fixture(scope="module")
def public_client(sample_files):
    hosts, origins = ("kg.example.org",), (ORIGIN,)
    return create_client(*sample_files, token=TOKEN, allowed_hosts=hosts, allowed_origins=origins)


@pytest.mark.parametrize(
    ("name", "parameters", "arguments"),
    [
        ("similar", {"node": "Chain Rule", "k": 4}, ["Chain Rule", "-k", 4]),
        ("similar", {"text": "slope", "type": "lecture"}, ["--text", "slope", "--type", "lecture"]),
        ("similar", {"node": "limit", "course": ["algebra"]}, ["limit", "--course", "algebra"]),
        ("search", {"q": "slope", "course": ["calculus"]}, ["slope", "--course", "calculus"]),
        ("path", {"goal": "gradient", "known": ["limit"]}, ["gradient", "--known", "limit"]),
        (
            "recommend",
            {"history": ["algebra-1", "algebra-2"], "new_only": True, "course": ["algebra"]},
            ["--history", "algebra-1", "algebra-2", "--new-only", "--course", "algebra"],
        ),
    ],
)
def test_every_form_returns_the_commands_json(
    client, sample_files, kg, name, parameters, arguments
):
    expected = json.loads(kg(name, *sample_files, *arguments, "--json"))
    assert expected
    assert client.get(f"/v1/{name}", params=parameters).json() == expected
    assert client.post(f"/v1/{name}", json=parameters).json() == expected
    assert client.post(f"/v1/{name}/batch", json=[parameters]).json()[0]["results"] == expected


def test_course_filter_keeps_the_best_results_of_that_course(client, sample_files):
    graph, vectors = load_graph(sample_files[0]), load_table(sample_files[1]).vectors
    course, query = graph.ids.index("algebra"), graph.ids.index("algebra-1")
    lectures = [node for node in graph.lecture_nodes if graph.ids[node].startswith("algebra-")]
    concepts = {tail for head, relation, tail in graph.edges if head in lectures and relation == 0}
    cosines = vectors @ vectors[query] / np.linalg.norm(vectors, axis=1)
    expected = sorted({course, *lectures, *concepts} - {query}, key=lambda node: -cosines[node])
    response = client.get("/v1/similar?node=algebra-1&course=algebra&k=100")
    assert get_ids(response) == [graph.ids[node] for node in expected]

    ranking = get_ids(client.get("/v1/recommend?history=algebra-1&k=100"))
    filtered = get_ids(client.get("/v1/recommend?history=algebra-1&k=3&course=calculus"))
    assert filtered == [lecture for lecture in ranking if lecture.startswith("calculus-")][:3]


def test_history_may_be_joined_with_commas(client):
    expected = client.get("/v1/recommend?history=algebra-1&history=algebra-2")
    assert get_ids(client.get("/v1/recommend?history=algebra-1,algebra-2")) == get_ids(expected)


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("similar?node=nothing", 404),
        ("similar?node=limit&course=nothing", 404),
        ("path?goal=nothing", 404),
        ("search?q=slope&course=nothing", 404),
        ("search?q=+", 422),
        ("path?goal=limit&known=nothing", 404),
        ("recommend?history=algebra-1&history=nothing", 404),
        ("similar", 422),
        ("similar?node=limit&text=limit", 422),
        ("similar?node=limit&k=0", 422),
        ("similar?node=limit&k=101", 422),
        ("similar?node=limit&type=nothing", 422),
        ("similar?node=limit&cuorse=algebra", 422),
        pytest.param("similar?text=" + "a" * 1001, 422, id="long text"),
        ("recommend", 422),
        pytest.param("recommend?" + "history=algebra-1&" * 1001, 422, id="long history"),
        pytest.param("recommend?" + f"history={'algebra-1,' * 90}&" * 12, 422, id="joined history"),
        pytest.param("similar?node=" + "a" * 40_000, 414, id="long URL"),
    ],
)
def test_invalid_request_gets_its_status_and_a_reason(client, url, status):
    response = client.get(f"/v1/{url}")
    assert (response.status_code, bool(response.json()["detail"])) == (status, True)


def test_body_and_batch_sizes_are_bounded(client):
    assert client.post("/v1/similar", json={"node": "a" * 2**20}).status_code == 413
    assert client.post("/v1/similar/batch", json=[{"node": "limit"}] * 101).status_code == 422
    assert len(client.post("/v1/similar/batch", json=[{"node": "limit"}] * 100).json()) == 100


@hypothesis_settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sampled_from(["similar", "search", "path", "recommend", "similar/batch"]),
    st.dictionaries(
        st.sampled_from(["node", "text", "q", "goal", "history", "k", "course", "\ud800"]),
        st.sampled_from(["limit", "\ud800", "\0", " ", ["algebra"], [], None, 2, float("nan")]),
        max_size=2,
    ),
)
def test_no_body_causes_an_internal_error(client, route, body):
    headers = {"Content-Type": "application/json"}
    content = json.dumps([body] if "batch" in route else body)
    assert client.post(f"/v1/{route}", content=content, headers=headers).status_code < 500


@pytest.mark.parametrize(
    ("name", "requests"),
    [
        (
            "similar",
            [
                {"node": "limit", "k": 2},
                {"node": "?"},
                {"node": "vector"},
                {"node": "limit", "type": "course"},
            ],
        ),
        (
            "recommend",
            [
                {"history": ["calculus-2"], "k": 2},
                {"history": ["?"]},
                {"history": ["algebra-3", "algebra-1"], "new_only": True},
                {"history": ["algebra-1"], "course": ["calculus"]},
            ],
        ),
    ],
)
def test_batched_and_concurrent_requests_get_their_own_answers(client, name, requests):
    async def post_concurrently():
        async with AsyncClient(transport=ASGITransport(client.app)) as session:
            url = f"http://127.0.0.1/v1/{name}"
            return await asyncio.gather(*(session.post(url, json=body) for body in requests))

    items = client.post(f"/v1/{name}/batch", json=requests).json()
    responses = asyncio.run(post_concurrently())
    assert [item["status"] for item in items] == [200, 404, 200, 200]
    assert [response.status_code for response in responses] == [200, 404, 200, 200]
    for index in (0, 2, 3):
        expected = get_ids(client.post(f"/v1/{name}", json=requests[index]))
        assert [row["id"] for row in items[index]["results"]] == expected
        assert get_ids(responses[index]) == expected


def test_openapi_types_the_results_and_no_page_needs_a_cdn(client):
    schema = client.get("/openapi.json").json()
    operation = schema["paths"]["/v1/recommend"]["get"]
    rows = operation["responses"]["200"]["content"]["application/json"]["schema"]["items"]
    assert rows == {"$ref": "#/components/schemas/Match"}
    assert schema["components"]["schemas"]["Match"]["required"] == ["id", "type", "name", "score"]
    assert {item["name"] for item in operation["parameters"]} == {
        "history",
        "k",
        "course",
        "new_only",
    }
    assert client.get("/docs").status_code == client.get("/redoc").status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "127.0.0.1.rebound.example"}, 400),
        ({"Host": "192.0.2.1"}, 400),
        ({"Origin": "http://127.0.0.1"}, 200),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": ORIGIN}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, status):
    assert client.get("/v1/similar?node=limit", headers=headers).status_code == status


def test_public_server_requires_the_token_except_for_health(public_client):
    for url in ("/v1/similar?node=limit", "/metrics", "/openapi.json"):
        for value in ("", TOKEN, f"Bearer {TOKEN}0", b"Bearer \xe9"):
            assert public_client.get(url, headers={"Authorization": value}).status_code == 401
        headers = AUTHORIZATION | {"Host": "KG.example.org"}
        assert public_client.get(url, headers=headers).status_code == 200
    assert public_client.get("/healthz", headers={"Host": "192.0.2.1:8000"}).status_code == 200
    assert public_client.get("/healthz", headers={"Host": "other.example"}).status_code == 400


def test_named_origin_passes_the_preflight_and_reads_the_response(public_client):
    headers = {"Origin": ORIGIN, "Access-Control-Request-Method": "POST"}
    for response in (
        public_client.options("/v1/similar", headers=headers),
        public_client.get("/v1/similar?node=limit", headers=headers | AUTHORIZATION),
    ):
        assert response.status_code == 200
        assert response.headers["Access-Control-Allow-Origin"] == ORIGIN


def test_write_requires_the_token_on_loopback(client):
    client.app.post("/write", dependencies=[Depends(require_token)])(lambda: None)
    assert client.post("/write").status_code == 401
    assert client.post("/write", headers=AUTHORIZATION).status_code == 200


def test_history_reaches_no_log_and_no_metric(client, caplog, monkeypatch):
    def raise_error(history, *_):
        raise KeyError(history)

    monkeypatch.setattr(logging.getLogger("uvicorn"), "propagate", True)
    caplog.set_level(logging.INFO, "uvicorn.error")
    client.get("/v1/recommend?history=algebra-2")
    client.get("/v1/recommend/algebra-2")
    monkeypatch.setattr(client.app.state.loader.state.recommender, "resolve_query", raise_error)
    assert client.get("/v1/recommend?history=algebra-2").status_code == 500
    metrics = client.get("/metrics").text
    log = "\n".join(item.getMessage() for item in caplog.records if "uvicorn" in item.name)
    assert "GET /v1/recommend 200" in log
    assert "KeyError in /v1/recommend" in log
    assert 'kg_requests_total{method="GET",route="/v1/recommend",status="500"} 1.0' in metrics
    assert "algebra" not in log + metrics


def test_old_files_serve_until_both_new_ones_are_valid(sample_files, tmp_path):
    graph_path, table_path = (tmp_path / path.name for path in sample_files)
    for path in sample_files:
        shutil.copy(path, tmp_path)
    client = create_client(graph_path, table_path, token=TOKEN, allowed_hosts=("kg.example.org",))
    loader, graph = client.app.state.loader, load_graph(graph_path)
    renamed = replace(graph, names=["Renamed", *graph.names[1:]])
    new_table = replace(load_table(table_path), graph_fingerprint=renamed.fingerprint)

    old_state, states_during_warm_up = loader.state, []
    client.app.state.warm_ups[:] = [lambda state: states_during_warm_up.append(loader.state)]

    def poll_and_query():
        assert loader.poll_files() is None  # a file may still be growing
        loader.poll_files()
        health = client.get("/healthz", headers=AUTHORIZATION).json()
        assert client.get("/healthz").json() == health | {"error": None}
        return client.get("/v1/similar?node=Renamed", headers=AUTHORIZATION).status_code, health

    for change_files, reason in (
        (lambda: save_graph(renamed, graph_path), "trained on another graph"),
        (lambda: table_path.write_bytes(table_path.read_bytes()[:5000]), "damaged"),
        (table_path.unlink, "no such file"),
    ):
        change_files()
        status, health = poll_and_query()
        assert (status, health["status"]) == (404, "stale")
        assert reason in health["error"]
        assert health["graph_fingerprint"] == graph.fingerprint
    save_table(new_table, table_path)
    status, health = poll_and_query()
    assert (status, health["status"], health["error"]) == (200, "ok", None)
    assert states_during_warm_up == [old_state]


def test_graph_of_triples_answers_similar_and_explains_the_rest(tmp_path):
    (tmp_path / "train.txt").write_text("".join(f"n{i}\tnext\tn{i + 1}\n" for i in range(20)))
    files = tmp_path / "graph.h5", tmp_path / "table.h5"
    pretrain(build(tmp_path / "train.txt", files[0]), files[1], method="random")
    client = create_client(*files)
    assert len(get_ids(client.get("/v1/similar?node=n1&k=3"))) == 3
    for url in ("path?goal=n1", "search?q=n1", "recommend?history=n1", "similar?node=n1&course=n2"):
        response = client.get(f"/v1/{url}")
        assert response.status_code == 422
        assert response.json()["detail"].startswith("The graph: holds triples, not a catalogue")
