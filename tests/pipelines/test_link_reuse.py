"""A link model outside kg: its formula, exports and torch module, and the evaluation of updates."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from torch.nn.functional import cross_entropy

import mooc_kg
from encoders.links.config import LINK_MODELS
from encoders.links.held_out import create_split_task
from encoders.registry import load_table_method
from kg.graph import Split
from pipelines.evaluate import update as update_evaluation
from tests.groups import write_groups

OPTIONS = {"dim": 8, "negatives": 16, "text": False, "device": "cpu", "rerank": False}


@pytest.fixture(scope="module")
def graph_path(tmp_path_factory):
    return write_groups(tmp_path_factory.mktemp("groups"))


@pytest.fixture(scope="module")
def graph(graph_path):
    return mooc_kg.load_graph(graph_path)


@pytest.fixture(scope="module")
def tables(graph):
    tables = {
        method: mooc_kg.pretrain(graph, method=method, epochs=2, edges="train", **OPTIONS)
        for method in LINK_MODELS
    }
    return tables | {"pbg": replace(tables["transe"], method="pbg")}


def score_with_formula(method, anchor, relation, candidates, biases):
    """The manual's table of formulas, in numpy."""
    dim = len(anchor)
    if method in ("transe", "pbg"):
        query = anchor + relation
    elif method == "distmult":
        query = anchor * relation
    else:
        factor = relation[: dim // 2] + 1j * relation[dim // 2 : dim]
        factor = factor if method == "complex" else factor / abs(factor)
        product = (anchor[: dim // 2] + 1j * anchor[dim // 2 :]) * factor
        query = np.r_[product.real, product.imag] + (relation[dim:] if method == "rote" else 0)
    if method in ("distmult", "complex"):
        return candidates @ query
    return biases - np.linalg.norm(query - candidates, axis=1)


@pytest.mark.parametrize("method", [*LINK_MODELS, "pbg"])
def test_torch_module_reproduces_the_evaluated_ranks(graph, tables, method):
    table, edges = tables[method], graph.get_split_edges(Split.TEST)
    task = create_split_task(graph, Split.TEST)
    expected = load_table_method(table).compute_ranks(table, task, edges, "cpu")
    is_true = torch.zeros(240, 2, 240, dtype=torch.bool)
    is_true[*torch.tensor(graph.edges).long().T] = True
    heads, relations, tails = torch.tensor(edges).long().T
    scorer = mooc_kg.load(graph, table).to_torch().double()
    sides = [
        (scorer.score_heads(tails, relations), heads, is_true[:, relations, tails].T),
        (scorer.score_tails(heads, relations), tails, is_true[heads, relations]),
    ]
    for side, (scores, targets, is_filtered) in enumerate(sides):
        ranks = 1 + ((scores > scores.gather(1, targets[:, None])) & ~is_filtered).sum(1).numpy()
        # The kernel's float32 may order two nearly equal scores the other way.
        assert (ranks == expected[:, side]).mean() > 0.98
        np.testing.assert_allclose(ranks, expected[:, side], atol=1)
    all_scores = sides[1][0]
    torch.testing.assert_close(
        scorer(heads, relations, tails), all_scores[range(len(tails)), tails]
    )
    torch.testing.assert_close(
        scorer.score_tails(heads, relations, tails[:5]), all_scores[:, tails[:5]]
    )


@pytest.mark.parametrize("method", LINK_MODELS)
def test_documented_formula_gives_the_scores_of_the_torch_module(tables, method):
    model = mooc_kg.load(tables[method])
    scorer, vectors = model.to_torch(), model.vectors()
    for inverse, score in ((False, scorer.score_tails), (True, scorer.score_heads)):
        relation = model.get_relation_vectors("r1", inverse=inverse)[0]
        expected = score_with_formula(method, vectors[3], relation, vectors, model.get_biases())
        actual = score(torch.tensor([3]), torch.tensor([1]))[0].detach()
        np.testing.assert_allclose(actual, expected, atol=2e-3)
    scoring = model.describe_scoring()
    assert (scoring["metric"] == "inner_product") == (method in ("distmult", "complex"))
    assert ("bias" in scoring["score"]) == (method == "rote")


def test_fine_tuning_in_torch_gives_a_better_table_and_keeps_the_original(graph, tmp_path):
    table = mooc_kg.pretrain(graph, method="rote", epochs=0, edges="train", **OPTIONS)
    original_vectors, scorer = table.vectors.copy(), mooc_kg.LinkScorer(table)
    optimizer = torch.optim.Adam(scorer.parameters(), lr=0.1)
    for batch in torch.tensor(graph.get_split_edges(Split.TRAIN)).long().tile(3, 1).split(512):
        heads, relations, tails = batch.T
        optimizer.zero_grad()
        cross_entropy(scorer.score_tails(heads, relations), tails).backward()
        cross_entropy(scorer.score_heads(tails, relations), heads).backward()
        optimizer.step()
    mooc_kg.save_table(scorer.to_table(), tmp_path / "t.h5")
    before, after, _ = mooc_kg.evaluate_links(graph, [table, tmp_path / "t.h5"], device="cpu")
    assert after.metrics["mrr"] > 2 * before.metrics["mrr"]
    assert mooc_kg.load_table(tmp_path / "t.h5").biases.any()
    np.testing.assert_array_equal(table.vectors, original_vectors)


def test_relation_queries_reject_unknown_names_and_other_methods(graph, tables):
    with pytest.raises(mooc_kg.InputError, match="no relation 'r9'"):
        mooc_kg.load(tables["rote"]).get_relation_vectors(["r0", "r9"])
    model = mooc_kg.load(mooc_kg.pretrain(graph, method="random"))
    assert model.describe_scoring()["metric"] == "cosine"
    with pytest.raises(mooc_kg.InputError, match="has no relation vectors"):
        model.to_torch()


def test_exports_hold_relations_biases_and_formula(tables, tmp_path):
    table = tables["rote"]
    names = {"parquet": "t.parquet", "npy": "t.npy", "word2vec": "t.txt", "projector": "p"}
    for to, name in names.items():
        mooc_kg.export(table, tmp_path / name, to=to)
    relations = pl.read_parquet(tmp_path / "t.relations.parquet")
    assert relations.select("type", "id").rows() == [
        (direction, name) for direction in ("forward", "inverse") for name in ("r0", "r1")
    ]
    words = np.loadtxt(tmp_path / "t.relations.txt", str, skiprows=1)
    assert words[3, 0] == "inverse:r1"
    for actual in (
        relations["embedding"].to_numpy(),
        np.load(tmp_path / "t.relations.npy"),
        words[:, 1:],
        np.loadtxt(tmp_path / "p/relations.vectors.tsv"),
    ):
        np.testing.assert_array_equal(np.array(actual, np.float32), table.relation_vectors)
    for actual in (
        pl.read_parquet(tmp_path / "t.parquet")["bias"].to_list(),
        json.loads((tmp_path / "t.ids.json").read_text())["bias"],
        np.loadtxt(tmp_path / "t.biases.txt", skiprows=1, usecols=1),
        pl.read_csv(tmp_path / "p/metadata.tsv", separator="\t")["bias"].to_list(),
    ):
        np.testing.assert_array_equal(np.array(actual, np.float32), table.biases)
    formulas = [json.loads(path.read_text()) for path in tmp_path.rglob("*scoring.json")]
    assert formulas == [mooc_kg.load(table).describe_scoring()] * 4

    plain_table = replace(table, method="random", relations=[], relation_vectors=None, biases=None)
    for to, name in names.items():
        mooc_kg.export(plain_table, tmp_path / name, to=to)
    assert sorted(path.name for path in tmp_path.rglob("[!.]*.*")) == [
        *("metadata.tsv", "projector_config.pbtxt"),
        *("t.ids.json", "t.npy", "t.parquet", "t.txt", "vectors.tsv"),
    ]


def test_pyg_export_holds_relations_biases_and_formula(graph, tables, tmp_path):
    pytest.importorskip("torch_geometric")
    model = mooc_kg.load(graph, table := tables["rote"])
    mooc_kg.export(graph, tmp_path / "g.safetensors", to="pyg", companion=table)
    for data in mooc_kg.read_pyg(tmp_path / "g.safetensors"), model.to_pyg():
        assert data.validate()
        assert (data.relation_id, data.scoring) == (["r0", "r1"], model.describe_scoring())
        vectors = torch.cat([data.relation_embedding, data.inverse_embedding])
        np.testing.assert_array_equal(vectors, table.relation_vectors)
        np.testing.assert_array_equal(data["entity"].bias, table.biases)


def test_evaluate_update_ranks_edges_that_the_update_never_saw(
    graph_path, graph, tmp_path, kg, monkeypatch
):
    new_ids = {f"n{node}" for node in range(200, 240)}
    lines = graph_path.with_name("train.tsv").read_text().splitlines(keepends=True)
    old_lines = [line for line in lines if new_ids.isdisjoint(line.split())]
    test_edges = [
        edge
        for edge in graph.get_split_edges(Split.TEST)
        if new_ids.isdisjoint(graph.ids[node] for node in edge[::2])
    ]
    unseen_edges = np.array(test_edges[:20])
    unseen_lines = {
        f"{graph.ids[h]}\t{graph.relations[r]}\t{graph.ids[t]}\n" for h, r, t in unseen_edges
    }
    (tmp_path / "train.tsv").write_text(
        "".join(line for line in old_lines if line not in unseen_lines)
    )
    (tmp_path / "entities.csv").write_text(
        "".join(graph_path.with_name("entities.csv").read_text().splitlines(keepends=True)[:201])
    )
    table_path = tmp_path / "old.h5"
    mooc_kg.pretrain(mooc_kg.build(tmp_path), table_path, method="complex", epochs=15, **OPTIONS)
    updated_graphs, update = [], update_evaluation.update

    def record_update(graph, *arguments, **keywords):
        updated_graphs.append(graph)
        return update(graph, *arguments, **keywords)

    monkeypatch.setattr(update_evaluation, "update", record_update)
    result, baseline = json.loads(kg("evaluate", "update", graph_path, table_path, "--json"))
    has_new_node = np.isin(np.array(graph.ids)[graph.edges[:, ::2]], list(new_ids)).any(axis=1)
    assert result["protocol"]["edges"] == (has_new_node & (graph.splits == Split.TEST)).sum()
    assert result["breakdown"]["between old nodes"]["edges"] == 20
    is_unseen = has_new_node | (graph.edges[:, None] == unseen_edges).all(axis=2).any(axis=1)
    np.testing.assert_array_equal(
        updated_graphs[0].edges, graph.edges[~is_unseen | (graph.splits == Split.TRAIN)]
    )
    assert result["metrics"]["mrr"] > 2 * baseline["metrics"]["mrr"]
    assert "new answer" in kg("evaluate", "update", graph_path, table_path)
    with pytest.raises(mooc_kg.InputError, match="Pass the table from before kg update"):
        mooc_kg.evaluate_update(graph, update(graph, table_path).table)
