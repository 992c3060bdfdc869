import csv
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import mooc_kg
from kg.errors import InputError
from kg.graph import Split
from kg.graph_file import load_graph
from kg.table import load_table
from pipelines.build import build
from pipelines.evaluate.links import evaluate_links
from pipelines.pretrain import pretrain
from pipelines.update import update

OPTIONS = {"method": "distmult", "dim": 8, "epochs": 8, "negatives": 16, "text": False}
PERSON_COUNT = 900
pytestmark = pytest.mark.usefixtures("use_one_thread")


def write_source(directory, has_given_splits=True, extra_rows=()):
    """A person lives in the city of their employer: easy for a rule, hard in 8 dimensions."""
    rng = np.random.default_rng(0)
    employers, cities = rng.integers(200, size=PERSON_COUNT), rng.integers(60, size=200)
    homes = [f"p{p}\tlives in\tc{cities[firm]}" for p, firm in enumerate(employers)]
    rows = [f"p{p}\tworks at\tf{firm}" for p, firm in enumerate(employers)]
    rows += [*(f"f{firm}\tbased in\tc{city}" for firm, city in enumerate(cities)), *extra_rows]
    tables = {"train": rows + homes[320:], "valid": homes[100:320], "test": homes[:100]}
    if not has_given_splits:
        tables = {"train": rows + homes[:100] + homes[320:], "valid": homes[100:320]}
    types = {"p": "person", "f": "firm", "c": "city"}
    ids = dict.fromkeys(node for row in rows for node in row.split("\t")[::2])
    tables["entities"] = [
        "id\ttype\tname",
        *(f"{n}\t{types[n[0]]}\t{types[n[0]]} {n[1:]}" for n in ids),
    ]
    for name, lines in tables.items():
        (directory / f"{name}.tsv").write_text("\n".join(lines) + "\n")
    return build(directory, directory / "graph.h5")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("people")
    pretrain(write_source(directory), directory / "table.h5", **OPTIONS)
    return directory / "graph.h5", directory / "table.h5"


@pytest.fixture(scope="module")
def model(files):
    return mooc_kg.load(*files)


@pytest.fixture(scope="module")
def held_out(files):
    columns = ["head", "relation", "tail"]
    return pl.read_csv(
        files[0].with_name("test.tsv"), separator="\t", has_header=False, new_columns=columns
    )


@pytest.mark.parametrize("split", ["test", "valid"])
def test_evaluate_links_reports_the_table_and_its_reranker(files, split):
    table, reranked, baseline = evaluate_links(*files, split=split)
    assert (reranked.name, baseline.baseline) == (f"{table.name}, reranked", True)
    assert table.metrics["mrr"] + 0.2 < reranked.metrics["mrr"] > 0.7


def test_reranker_is_independent_of_test_edges(model):
    edges, is_test = model.graph.edges.copy(), model.graph.splits == Split.TEST
    edges[is_test, 2] = np.roll(edges[is_test, 2], 1)
    other = pretrain(replace(model.graph, edges=edges), **OPTIONS)
    for name, array in model.table.reranker.items():
        np.testing.assert_array_equal(other.reranker[name], array)


def test_reranker_is_disabled_without_a_validation_gain(model, monkeypatch):
    def train_untrained_network(logits, features, *arguments):
        return np.zeros(48 * (features.shape[2] + 1 + 49 + 1), np.float32)

    monkeypatch.setattr("encoders.links.reranking.training.train_reranker", train_untrained_network)
    table = pretrain(model.graph, **OPTIONS, direct_edges=False)
    assert table.settings["reranker"]["selected"] == "table"
    assert list(table.settings["reranker"]["valid_mrr"]) == ["table", "without_direct_edges"]
    assert len(evaluate_links(model.graph, table)) == 2
    assert len(mooc_kg.load(model.graph, table).predict("lives in", head="p0")) == 10


def test_reranker_of_a_drawn_split_is_fitted_and_ranked_before_fine_tuning(tmp_path):
    graph = write_source(tmp_path, has_given_splits=False)
    tables = {
        "tuned": pretrain(graph, **OPTIONS),
        "held out": pretrain(graph, **OPTIONS, edges="train"),
    }
    assert tables["tuned"].settings["added_splits"] == ["test"]
    _, tuned, _, untuned, _ = evaluate_links(graph, tables)
    assert (tuned.name, tuned.metrics) == ("tuned, reranked", untuned.metrics)


def test_predict_explains_an_answer_with_paths_of_the_graph(kg, files, held_out):
    head, _, tail = held_out.row(0)
    arguments = "predict", *files, "--relation", "Lives In", "--keep-held-out", "-k", 3
    first, *others = json.loads(kg(*arguments, "--head", "person 0", "--json"))
    assert (first["id"], first["type"], len(others)) == (tail, "city", 2)
    work, location = first["evidence"][0]["triples"]
    assert (work[:2], location) == ([head, "works at"], [work[2], "based in", tail])
    text = f"person 0 -[works at]-> firm {work[2][1:]} -[based in]-> city {tail[1:]}"
    assert text in kg(*arguments, "--head", head)
    assert text in kg(*arguments, "--tail", tail, "-k", 30)


def test_predict_omits_held_triples_and_other_types(model, held_out):
    graph, tail = model.graph, held_out["tail"][0]
    residents = {graph.ids[h] for h, _, t in graph.edges if graph.ids[t] == tail}
    rows = model.predict("lives in", tail=tail, k=5000)
    assert sorted(rows["head"]) == sorted({f"p{p}" for p in range(PERSON_COUNT)} - residents)
    assert rows["score"].is_sorted(descending=True)


def test_query_scores_are_calibrated_on_test_edges(model, held_out):
    queries = held_out.with_columns(tail=pl.lit(None, pl.String))
    rows = model.predict(queries=queries, k=60, keep_held_out=True)
    is_true = (rows["tail"] == held_out["tail"][rows["query"] - 1]).to_numpy()
    scores = rows["score"].to_numpy()
    assert scores.sum() == pytest.approx(len(held_out), rel=0.2)
    assert scores[scores > 0.5].mean() == pytest.approx(is_true[scores > 0.5].mean(), abs=0.1)


def test_queries_file_gives_the_single_answers_in_order(kg, files, model, tmp_path):
    (tmp_path / "q.csv").write_text(
        "Tail;Relation;Head\nc3;lives in;\n\n;lives in;p7\nc3;lives in;\n"
    )
    kg("predict", *files, "--queries", tmp_path / "q.csv", "-k", 2, "-o", tmp_path / "out.csv")
    rows = pl.read_csv(tmp_path / "out.csv")
    assert rows.columns == ["query", "rank", "head", "relation", "tail", "score"]
    assert rows.select("query", "rank").rows() == [(q, r) for q in (1, 2, 3) for r in (1, 2)]
    assert model.predict(queries=str(tmp_path / "q.csv"), k=2).equals(rows)
    singles = [model.predict("lives in", k=2, **end) for end in ({"tail": "c3"}, {"head": "p7"})]
    expected = pl.concat([*singles, singles[0]])
    assert rows.select("head", "tail").equals(expected.select("head", "tail"))
    assert rows["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), rel=1e-3)


def test_triples_are_scored_in_order(kg, files, model, held_out, tmp_path):
    head, relation, tail = model.graph.get_split_edges(Split.TRAIN)[0]
    trained = model.graph.ids[head], model.graph.relations[relation], model.graph.ids[tail]
    corrupted = held_out.with_columns(pl.col("tail").reverse())
    triples = [*held_out.rows(), *corrupted.rows(), trained, ("p0", "lives in", "f0")]
    (tmp_path / "t.tsv").write_text("".join("\t".join(row) + "\n" for row in triples))
    header, *rows = csv.reader(kg("predict", *files, "--triples", tmp_path / "t.tsv").splitlines())
    assert (header, [tuple(row[:3]) for row in rows]) == (
        ["head", "relation", "tail", "score"],
        triples,
    )
    scores = np.array([row[3] for row in rows], float)
    assert scores[:100].mean() > 0.85 > 0.15 > scores[100:200].mean()
    assert scores[200:].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("head,relation,tail\np0,lives in,c0\n", "row 2: a query needs exactly one"),
        (
            "head,relation,tail\np0,lives in,\n,lives in,Atlantis\n",
            "row 3: There is no city 'Atlantis'",
        ),
        ("head,relation\np0,lives\n", "no relation 'lives'. The graph has 'lives in'"),
        ("head,relation\nf0,lives in\n", "the head of lives in must have the type person"),
    ],
)
def test_predict_rejects_a_bad_query_file(kg, files, tmp_path, content, message):
    (tmp_path / "q.csv").write_text(content)
    assert message in kg(
        "predict", *files, "--queries", tmp_path / "q.csv", "-o", tmp_path / "o.csv", status=2
    )
    assert not (tmp_path / "o.csv").exists()


def test_predict_rejects_conflicting_arguments(kg, files, model):
    assert "Give one of" in kg(
        "predict", *files, "--relation", "r", "--head", "a", "--tail", "b", status=2
    )
    with pytest.raises(InputError, match="Pass one of"):
        model.predict(head="p0")


def test_table_without_a_reranker_answers_with_a_warning(model):
    plain = mooc_kg.load(model.graph, replace(model.table, reranker=None))
    with pytest.warns(UserWarning, match="not calibrated"):
        rows = plain.predict("lives in", head="p0", k=60, keep_held_out=True, evidence=1)
    query = (
        plain.vectors("p0")[0]
        * plain.table.relation_vectors[plain.table.relations.index("lives in")]
    )
    exponentials = np.exp(plain.vectors(rows["tail"]) @ query)
    assert rows["score"].to_numpy() == pytest.approx(exponentials / exponentials.sum(), abs=2e-4)
    assert rows["evidence"].str.contains("based in").any()


def test_reranker_with_other_features_is_rejected(model):
    arrays = model.table.reranker | {"feature_statistics": np.zeros((4, 3), np.float32)}
    with pytest.raises(InputError, match="Run kg pretrain again"):
        mooc_kg.load(model.graph, replace(model.table, reranker=arrays)).predict(
            "lives in", head="p0"
        )


def test_node_without_a_name_is_shown_by_its_text(model):
    graph = replace(model.graph, names=[""] * len(model.graph.ids), texts=model.graph.names)
    table = replace(model.table, graph_fingerprint=graph.fingerprint)
    rows = mooc_kg.load(graph, table).predict("lives in", head="p0", evidence=1, keep_held_out=True)
    assert rows["evidence"][0].startswith("person 0 -[works at]-> firm ")


def test_catalogue_table_without_relations_predicts_by_cosine(kg, sample_files):
    graph = load_graph(sample_files[0])
    arguments = (
        "--relation",
        "lecture-concept",
        "--head",
        graph.ids[graph.lecture_nodes[0]],
        "--json",
    )
    assert {row["type"] for row in json.loads(kg("predict", *sample_files, *arguments))} == {
        "concept"
    }


def test_updated_table_reranks_a_new_node(files, model, tmp_path):
    graph = write_source(
        tmp_path, extra_rows=["p900\tworks at\tf0", "p900\tlives in\tc1", "p901\tworks at\tf5"]
    )
    update(graph, files[1], tmp_path / "new.h5")
    assert load_table(tmp_path / "new.h5").reranker.keys() == model.table.reranker.keys()
    [city] = [graph.ids[t] for h, _, t in graph.edges if graph.ids[h] == "f5"]
    rows = mooc_kg.load(graph, tmp_path / "new.h5").predict("lives in", head="p901", k=1)
    assert rows["tail"].to_list() == [city]


def test_server_answers_as_the_command_does(kg, files):
    testclient = pytest.importorskip("fastapi.testclient")
    from pipelines.server.app import create_app
    from pipelines.server.settings import ServerSettings

    client = testclient.TestClient(create_app(ServerSettings(*files)), base_url="http://127.0.0.1")
    expected = json.loads(kg("predict", *files, "--relation", "lives in", "--tail", "c3", "--json"))
    assert client.get("/v1/predict?relation=lives in&tail=c3").json() == expected
    statuses = [
        client.get(f"/v1/predict?{query}").status_code
        for query in ("relation=lives in&head=nobody", "relation=lives in", "relation=x&head=p0")
    ]
    assert statuses == [404, 422, 422]
