import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from encoders.links.config import LINK_MODELS
from kg.construction.edges import build_training_graph
from kg.graph import Split
from kg.graph_file import load_graph
from kg.table import load_table
from pipelines.evaluate.links import evaluate_links
from pipelines.pretrain import pretrain
from tests.devices import assert_reproduced
from tests.groups import write_groups


@pytest.fixture(scope="module")
def graph_file(tmp_path_factory):
    return write_groups(tmp_path_factory.mktemp("groups"))


def compute_mrr(graph, table):
    return evaluate_links(graph, table)[0].metrics["mrr"]


@pytest.mark.parametrize("method", LINK_MODELS)
@pytest.mark.parametrize(
    "options", [{}, {"loss": "ranking", "in_batch": 0}, {"device": "cpu:0", "epochs": 3}]
)
def test_link_method_learns_the_groups(graph_file, method, options):
    table = pretrain(graph_file, method=method, text=False, dim=16, negatives=20, **options)
    result, *_, baseline = evaluate_links(graph_file, table)
    assert result.metrics["mean_rank"] < 30 < 80 < baseline.metrics["mean_rank"]


def test_evaluate_links_reports_metrics_by_relation(kg, graph_file, tmp_path):
    kg("pretrain", graph_file, "-o", tmp_path / "t.h5", "--preset", "pbg", "--epochs", 2)
    settings = load_table(tmp_path / "t.h5").settings
    assert [settings[key] for key in ("model", "dim", "negatives", "epochs")] == [
        "transe",
        128,
        100,
        2,
    ]
    result, *_ = json.loads(kg("evaluate", "links", graph_file, tmp_path / "t.h5", "--json"))
    breakdown = result["breakdown"].values()
    weighted_mrr = (
        sum(entry["mrr"] * entry["edges"] for entry in breakdown) / result["protocol"]["edges"]
    )
    assert (len(breakdown), weighted_mrr) == (2, pytest.approx(result["metrics"]["mrr"]))
    assert "r1" in kg("evaluate", "links", graph_file, tmp_path / "t.h5", "--by-relation")


@pytest.mark.parametrize("method", LINK_MODELS)
def test_link_method_initializes_vectors_from_text(graph_file, tiny_encoder, method):
    options = {"method": method, "epochs": 0, "dim": 16}
    with_text = evaluate_links(graph_file, pretrain(graph_file, encoder=tiny_encoder, **options))
    without_text = evaluate_links(graph_file, pretrain(graph_file, text=False, **options))
    assert (
        with_text[0].breakdown["r0"]["mean_rank"]
        < 30
        < without_text[0].breakdown["r0"]["mean_rank"]
    )


def test_link_method_is_independent_of_test_edges(graph_file, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    graph = load_graph(graph_file)
    edges = graph.edges.copy()
    edges[graph.splits == Split.TEST, 2] = 0
    first, second = (
        pretrain(g, text=False, dim=8, negatives=8, edges="train")
        for g in (graph, replace(graph, edges=edges))
    )
    assert first.settings["valid_mrr"] > 0
    assert_reproduced(*(np.array(table.settings["valid_mrr"]) for table in (first, second)))
    assert first.settings["epochs"] < first.settings["max_epochs"]
    assert_reproduced(first.vectors, second.vectors)


def test_build_training_graph_excludes_held_out_tags(sample_files, kg, tmp_path):
    graph = load_graph(sample_files[0])
    training_graph = build_training_graph(graph)
    assert (
        training_graph.weights[training_graph.edges[:, 1] == 1].sum()
        == (graph.get_split_edges(Split.TRAIN)[:, 1] == 0).sum()
    )
    assert not np.allclose(training_graph.complexity, graph.complexity)

    assert 'edges set to "train"' in kg("evaluate", "links", *sample_files, status=2)
    for options in (["--edges", "train", "--epochs", 2], ["--method", "transe"]):
        kg("pretrain", sample_files[0], "-o", tmp_path / "t.h5", "--no-text", *options)
        assert compute_mrr(graph, tmp_path / "t.h5") > 0.1


@pytest.mark.parametrize("method", ["transe", "pbg"])
@pytest.mark.slow
def test_evaluate_links_matches_the_pbg_evaluator(kg, graph_file, tmp_path, method):
    pytest.importorskip("torchbiggraph")
    table, directory = tmp_path / "table.h5", tmp_path / "pbg"
    kg(
        "pretrain",
        graph_file,
        "-o",
        table,
        "--method",
        method,
        "--no-text",
        "--edges",
        "train",
        "--dim",
        16,
        "--epochs",
        5,
    )
    kg("export", graph_file, "--to", "pbg", "-o", directory)
    kg("export", table, "--to", "pbg", "-o", directory)
    command = [sys.executable, "-m", "benchmarks.speed.peers", "pbg-evaluate", directory]
    pbg_mrr = float(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert pbg_mrr == pytest.approx(compute_mrr(graph_file, table), abs=1e-3)
    assert pbg_mrr > 0.07  # three times chance


def test_pbg_method_trains_a_typed_catalogue(sample_files):
    pytest.importorskip("torchbiggraph")
    graph = load_graph(sample_files[0])
    table = pretrain(graph, method="pbg", dim=16, epochs=20, edges="all")
    heads, relations, tails = graph.edges[graph.edges[:, 1] == 0].T
    queries = table.vectors[heads] + table.relation_vectors[relations]
    distances = np.linalg.norm(queries[:, None] - table.get_type_vectors("concept"), axis=2)
    assert distances[np.arange(len(tails)), tails].mean() < 0.8 * distances.mean()
