"""A link model's default table learns the drawn splits, and keeps their held-out ranks."""

from dataclasses import replace

import numpy as np
import pytest

from encoders.links.held_out import FineTuningPlan
from encoders.pbg.checkpoint import count_finished_epochs, read_ranks, write_ranks
from encoders.pbg.files import PbgLayout, write_checkpoint
from kg.errors import InputError
from kg.graph import Split
from kg.io.checksum import append_checksum
from pipelines.build import build
from pipelines.evaluate.links import evaluate_links
from pipelines.pretrain import pretrain, recorded_options
from pipelines.update import update
from tests.devices import assert_reproduced

OPTIONS = {"method": "distmult", "dim": 64, "negatives": 16, "epochs": 30}
RECORDED_KEY = "ranks_recorded_before_training_on_held_out_edges"


@pytest.fixture(autouse=True)
def use_one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="module")
def graph_path(tmp_path_factory):
    """Random triples: a model ranks one well only if it was trained on it."""
    directory = tmp_path_factory.mktemp("random")
    triples = np.random.default_rng(0).integers([200, 2, 200], size=(1000, 3))
    (directory / "train.tsv").write_text("".join(f"n{h}\tr{r}\tn{t}\n" for h, r, t in triples))
    build(directory / "train.tsv", directory / "graph.h5")
    return directory / "graph.h5"


@pytest.fixture(scope="module")
def graph(graph_path):
    return build(graph_path.with_name("train.tsv"))


def compute_tail_mrr(graph, table, split):
    heads, relations, tails = graph.get_split_edges(split).T
    vectors, relation_vectors = table.vectors, table.relation_vectors[relations]
    if table.settings["model"] == "distmult":
        scores = vectors[heads] * relation_vectors @ vectors.T
    else:
        scores = -np.linalg.norm((vectors[heads] + relation_vectors)[:, None] - vectors, axis=2)
    return np.mean(1 / (scores >= scores[np.arange(len(tails)), tails, None]).sum(axis=1))


@pytest.mark.parametrize("drawn_splits", [(), (Split.VALID,), (Split.TEST,), tuple(Split)[1:]])
def test_pretrain_learns_drawn_splits_and_holds_out_given_ones(graph, drawn_splits):
    graph = replace(graph, drawn_splits=drawn_splits)
    table = pretrain(graph, **OPTIONS)
    training_mrr = compute_tail_mrr(graph, table, Split.TRAIN)
    for split in (Split.VALID, Split.TEST):
        ratio = compute_tail_mrr(graph, table, split) / training_mrr
        assert ratio > 0.8 if split in drawn_splits else ratio < 0.2
        assert evaluate_links(graph, table, split=split.name.lower())[0].metrics["mrr"] < 0.1


@pytest.mark.parametrize("split", ["valid", "test"])
@pytest.mark.parametrize("method", ["distmult", "rote"])
def test_evaluate_links_reports_the_ranks_from_before_fine_tuning(graph, tmp_path, method, split):
    options = OPTIONS | {"method": method, "epochs": 5}
    pretrain(graph, tmp_path / "table.h5", **options)
    tables = {"default": tmp_path / "table.h5", "train": pretrain(graph, edges="train", **options)}
    default, held_out, _ = evaluate_links(graph, tables, split=split)
    assert (default.metrics, default.breakdown) == (held_out.metrics, held_out.breakdown)
    assert default.protocol[RECORDED_KEY] == "default"
    assert RECORDED_KEY not in evaluate_links(graph, tables["train"], split=split)[0].protocol


def test_evaluate_links_rejects_ranks_of_other_vectors_or_another_graph(graph, graph_path):
    table = pretrain(graph, **OPTIONS | {"epochs": 2})
    redrawn = build(graph_path.with_name("train.tsv"), seed=1)
    for other_graph, other_table in [
        (graph, replace(table, vectors=table.vectors[::-1])),
        (graph, replace(table, relation_vectors=-table.relation_vectors)),
        (redrawn, replace(table, graph_fingerprint=redrawn.fingerprint)),
        (redrawn, update(redrawn, table).table),
    ]:
        with pytest.raises(InputError, match="no recorded ranks"):
            evaluate_links(other_graph, other_table)
    assert evaluate_links(graph, update(graph, table).table) == evaluate_links(graph, table)


@pytest.mark.parametrize("edges", [None, "train", "all"])
def test_recorded_options_reproduce_the_table(graph, edges):
    table = pretrain(graph, edges=edges, **OPTIONS | {"epochs": 2})
    options = recorded_options(table)
    assert options.get("edges") == edges
    assert_reproduced(pretrain(graph, **options).vectors, table.vectors)


def test_pretrain_learns_each_of_three_triples(write_source):
    graph = build(write_source(train_csv="head,relation,tail\na,r,b\nb,r,c\nc,s,a\n"))
    table = pretrain(graph, method="transe", dim=16, epochs=40)
    assert compute_tail_mrr(graph, table, Split.TEST) == 1
    assert evaluate_links(graph, table)[0].protocol["edges"] == 1


def test_build_stages_gives_added_edges_as_many_passes_as_the_others(graph):
    splits = np.zeros(len(graph.edges), np.uint8)
    splits[:100] = Split.TEST
    stages = FineTuningPlan(replace(graph, splits=splits)).build_stages(36)
    assert [(len(edges), epochs) for edges, epochs in stages] == [(900, 4), (len(splits), 8)]


def test_count_finished_epochs_requires_the_ranks_during_fine_tuning(tmp_path):
    layout = PbgLayout.create_dynamic(2, ["r"])
    write_checkpoint(tmp_path, np.ones((2, 2)), np.ones((2, 2)))
    for path in tmp_path.glob("*.h5"):
        append_checksum(path)
    write_ranks(tmp_path, {"test": np.array([[1.5, 2]])})
    assert count_finished_epochs(tmp_path, layout, first_stage_epochs=0) == 1
    assert read_ranks(tmp_path)["test"].tolist() == [[1.5, 2]]
    (tmp_path / "held_out_ranks.npz").write_bytes(b"truncated")
    assert count_finished_epochs(tmp_path, layout, first_stage_epochs=0) == 0


@pytest.mark.slow
def test_pretrain_fine_tunes_pbg(graph):
    pytest.importorskip("torchbiggraph")
    table = pretrain(graph, method="pbg")
    training_mrr, test_mrr = (compute_tail_mrr(graph, table, s) for s in (Split.TRAIN, Split.TEST))
    assert test_mrr > 0.5 * training_mrr
    assert evaluate_links(graph, table)[0].metrics["mrr"] < 0.5 * test_mrr
