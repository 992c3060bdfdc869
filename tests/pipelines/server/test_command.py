"""``kg serve`` as a process on loopback, and its refusals to start."""

import asyncio
import os
import shutil
import socket
import time

import httpx2
import pytest

from benchmarks.speed.server import generate_load, start_server, switch_files, write_versions
from pipelines.build import build
from pipelines.pretrain import pretrain
from pipelines.server import runner

TOKEN = "0123456789abcdef"


@pytest.fixture
def started_servers(monkeypatch):
    """Replace the server by a list of its settings and ready messages."""
    calls = []
    monkeypatch.delenv("KG_TOKEN", raising=False)
    monkeypatch.setattr(runner, "run_server", lambda *arguments: calls.append(arguments[::3]))
    return calls


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--host", ""], "needs a token"),
        (["--allow-host", "kg.example.org"], "needs a token"),
        (["--allow-host", "*"], "must be a name"),
        (["--allow-origin", "*"], "must name one origin"),
        (["--token-file", os.devnull], "16 to 512 characters"),
    ],
)
def test_unsafe_options_are_refused_before_listening(kg, monkeypatch, options, message):
    monkeypatch.delenv("KG_TOKEN", raising=False)
    monkeypatch.delattr(runner, "open_listener")
    assert message in kg("serve", "graph.h5", "table.h5", *options, status=2)


def test_missing_extra_is_named(kg, monkeypatch):
    monkeypatch.setattr("pipelines.cli.serve.find_spec", lambda name: None)
    assert "pip install 'mooc-kg[serve]'" in kg("serve", "graph.h5", "table.h5", status=2)


def test_port_in_use_is_reported(kg, started_servers):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert "Cannot listen" in kg("serve", "graph.h5", "table.h5", "--port", port, status=2)


def test_only_a_generated_token_is_printed(kg, started_servers, monkeypatch):
    arguments = "serve", "graph.h5", "table.h5", "--port", 0, "--corrections", "corrections.csv"
    kg(*arguments)
    monkeypatch.setenv("KG_TOKEN", TOKEN)
    kg(*arguments)
    (generated, first_message), (configured, second_message) = started_servers
    assert first_message.startswith("Serving at http://127.0.0.1:")
    assert first_message.endswith(f"/#token={generated.token}")
    assert len(generated.token) >= 32
    assert configured.token == TOKEN
    assert TOKEN not in second_message + repr(configured)


def test_two_workers_switch_under_load_and_sum_their_metrics(tmp_path):
    (tmp_path / "train.txt").write_text("".join(f"n{i}\tnext\tn{i + 1}\n" for i in range(20)))
    files = tmp_path / "first.g.h5", tmp_path / "first.t.h5"
    pretrain(build(tmp_path / "train.txt", files[0]), files[1], method="random")
    served = tuple(shutil.copy(path, path.with_stem(f"served-{path.stem}")) for path in files)
    versions, options = write_versions(*files, tmp_path), ("--workers", 2, "--poll-interval", 0.02)
    log_path = tmp_path / "server.log"
    with (
        log_path.open("w") as log,
        start_server(*served, *options, "--access-log", stderr=log) as (process, port),
    ):
        while log_path.read_text().count("Started server process") < 2:
            assert process.poll() is None
            time.sleep(0.05)
        switching = switch_files(port, served, versions, 2, 2)
        result = asyncio.run(generate_load(port, lambda: "/v1/similar?node=n7", 4, switching))
        assert (result.failure_count, bool(result.latencies)) == (0, True)
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            expected = f'route="/v1/similar",status="200"}} {len(result.latencies)}.0'
            assert expected in client.get("/metrics").text
            assert client.post("/v1/similar", content=" " * 200_000).status_code == 422
            assert client.get("/healthz", headers={"Padding": "a" * 2**16}).status_code == 400
    assert process.returncode == 0
    assert "GET /v1/similar 200" in log_path.read_text()
    assert "n7" not in log_path.read_text()
