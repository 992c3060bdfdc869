import io
import json

import networkx as nx
import polars as pl
import pytest

from pipelines.build import build
from pipelines.context import QueryContext
from pipelines.prerequisites.queries import PrerequisiteQueries
from pipelines.pretrain import pretrain

CONCEPTS = """name,description
set,A collection of things.
function,A rule on a set.
limit,What a function approaches.
derivative,The limit of a function's slope.
partial derivative,A derivative along one axis.
=sonnet,A poem of fourteen lines.
"""
LECTURES = """id,course,title,text
l1,c,Sets,A set holds things. Any set has subsets. Later comes the limit.
l2,c,Functions,A function maps a set to another. Each function has a graph.
l3,c,Limits,The limit of a function. A limit may not exist.
l4,c,Derivatives,The derivative is a limit. A derivative is a function.
l5,c,Many variables,A partial derivative is a derivative. Each partial derivative has a sign.
"""
CHAIN = ["set", "function", "limit", "derivative", "partial derivative"]


@pytest.fixture
def files(write_source, tmp_path, tiny_encoder):
    graph = build(write_source(concepts_csv=CONCEPTS, lectures_csv=LECTURES), tmp_path / "g.h5")
    pretrain(graph, tmp_path / "t.h5", encoder=tiny_encoder, epochs=0)
    return tmp_path / "g.h5", tmp_path / "t.h5"


def write_labels(tmp_path, text, name="labels.csv"):
    (tmp_path / name).write_text("prerequisite,concept" + text)
    return tmp_path / name


def create_queries(graph, table, labels=None):
    return PrerequisiteQueries(QueryContext(graph, table).get_prerequisites(labels))


def to_digraph(rows):
    return nx.DiGraph(rows.select("prerequisite", "concept").rows())


def test_prerequisites_command_infers_a_definition_chain(files, kg):
    rows = pl.read_csv(io.StringIO(kg("prerequisites", *files)))
    assert rows.columns[:3] == ["prerequisite", "concept", "score"]
    assert set(to_digraph(rows).edges) == set(nx.path_graph(CHAIN).edges)
    reasons = rows.filter(prerequisite="function", concept="limit")["evidence"].item()
    assert reasons.startswith(
        "in the ontology (calculus): function → limit; named in the first sentence of limit: “"
    )


def test_get_direct_pairs_works_with_two_concepts(write_source, tiny_encoder):
    graph = build(
        write_source(concepts_csv="name,description\n集合,一组元素\n函数,集合之间的映射\n")
    )
    rows = create_queries(graph, pretrain(graph, encoder=tiny_encoder)).get_direct_pairs()
    assert rows.select("prerequisite", "concept").rows() == [("集合", "函数")]


def test_prerequisite_queries_return_the_reduction_and_closure(sample_files):
    queries = create_queries(*sample_files, labels=[])
    direct, closure = queries.get_direct_pairs(), queries.compute_closure()
    assert set(nx.transitive_reduction(to_digraph(direct)).edges) == set(to_digraph(direct).edges)
    assert set(to_digraph(closure).edges) == set(nx.transitive_closure(to_digraph(direct)).edges)
    assert closure["score"].is_between(0.5, 1).all()
    assert (closure["evidence"] != "").all()


def test_get_direct_pairs_satisfies_every_label(sample_files):
    queries = create_queries(*sample_files)
    dag, ids = to_digraph(queries.get_direct_pairs()), queries.prerequisites.graph.ids
    for first, second, label in queries.prerequisites.labels:
        assert (ids[second] in nx.descendants(dag, ids[first])) == label


def test_get_direct_pairs_prefers_labels_to_text(files, tmp_path):
    labels = write_labels(tmp_path, ",label\nderivative,limit,1\nset,partial derivative,0\n")
    dag = to_digraph(create_queries(*files, labels).get_direct_pairs())
    assert nx.has_path(dag, "derivative", "limit")
    assert "set" not in dag or "partial derivative" not in nx.descendants(dag, "set")


def test_prerequisite_graph_reports_and_breaks_a_label_cycle(files, tmp_path):
    queries = create_queries(
        *files, write_labels(tmp_path, "\nset,function\nfunction,limit\nlimit,set\n")
    )
    assert nx.has_path(to_digraph(queries.get_direct_pairs()), "set", "limit")
    assert "'set' -> 'function' -> 'limit' -> 'set'" in queries.prerequisites.warnings[0]


def test_pairs_option_keeps_rows_and_ignores_their_labels(files, tmp_path, kg):
    pairs = write_labels(
        tmp_path, ",label\nlimit,set,1\nFUNCTION,limit,0\nset,set,1\nlimit,set,1\n"
    )
    rows = json.loads(kg("prerequisites", *files, "--pairs", pairs, "--json"))
    assert [(row["prerequisite"], row["score"] > 0.5) for row in rows] == [
        ("limit", False),
        ("function", True),
        ("set", False),
        ("limit", False),
    ]
    unknown = write_labels(tmp_path, "\nset,limit\nset,lemon\n")
    assert "row 3: there is no concept 'lemon'" in kg(
        "prerequisites", *files, "--pairs", unknown, status=2
    )


def test_suggest_option_round_trips_and_protects_edits(files, tmp_path, kg):
    path = tmp_path / "todo.csv"
    kg("prerequisites", *files, "--suggest", 15, "-o", path)
    rows = pl.read_csv(path)
    assert len({frozenset(pair) for pair in rows.select("prerequisite", "concept").rows()}) == 15
    assert "'=sonnet" in {*rows["prerequisite"], *rows["concept"]}
    rows.with_columns(label=pl.lit("no")).write_csv(path)
    queries = create_queries(*files, path)
    assert (
        len(queries.prerequisites.labels),
        queries.prerequisites.warnings,
        len(queries.suggest_pairs(5)),
    ) == (15, [], 0)
    assert "was edited" in kg("prerequisites", *files, "--suggest", 3, "-o", path, status=2)


def test_prerequisites_command_rejects_overwrites_and_unknown_labels(files, tmp_path, kg):
    path = write_labels(tmp_path, "\napple,pear\n")
    assert "was edited" in kg("prerequisites", *files, "-o", path, status=2)
    assert "no label is about" in kg("prerequisites", *files, "--labels", path, status=2)


def test_build_does_not_read_a_low_score_as_a_label(files, tmp_path, kg):
    pairs, scored = (
        write_labels(tmp_path, "\nfunction,limit\nlimit,function\n"),
        tmp_path / "source",
    )
    kg("prerequisites", *files, "--pairs", pairs, "-o", scored / "prerequisites.csv")
    graph = build(scored)
    assert not len(graph.curriculum.prerequisites)
    assert "'prerequisites.csv'" in graph.notes[0]
    with (scored / "prerequisites.csv").open("a") as reviewed:
        reviewed.write("\n")
    graph = build(scored)
    assert [graph.ids[i] for i in graph.curriculum.prerequisites[0, :2]] == ["function", "limit"]
    assert len(graph.curriculum.prerequisites) == 1
    assert any("was written by kg prerequisites" in note for note in graph.notes)
    assert len(create_queries(*files, scored / "prerequisites.csv").prerequisites.labels) == 1


def test_path_command_gives_each_step_a_lecture(files, tmp_path, kg):
    reviewed = write_labels(tmp_path, "".join(f"\n{a},{b}" for a, b in nx.path_graph(CHAIN).edges))

    def run_path(*arguments):
        steps = json.loads(kg("path", *files, *arguments, "--prerequisites", reviewed, "--json"))
        return [(step["id"], step["lecture"]) for step in steps]

    full_path = list(zip(CHAIN, ["l1", "l2", "l3", "l4", "l5"], strict=True))
    assert run_path("Partial Derivative") == full_path
    assert run_path("derivative", "--known", "function") == full_path[2:4]
    assert run_path("partial derivative", "--known", "set", "l3") == full_path[3:]
    assert run_path("limit", "--known", "l1") == full_path[1:3]
    assert run_path("=sonnet") == [("=sonnet", None)]
    assert {lecture for lecture, _ in run_path("l4")} == {"l1", "l2", "l3"}
    assert "concept:limit" in kg("path", *files, "limmit", status=2)


@pytest.mark.parametrize("model", ["linear", "default", "label-free", "afs-mfs"])
def test_evaluate_prerequisites_includes_baselines_for_each_model(
    sample_files, tiny_encoder, kg, model
):
    encoder = ["--encoder", tiny_encoder] * (model == "afs-mfs")
    output = kg("evaluate", "prerequisites", *sample_files, "--model", model, *encoder, "--json")
    result, *baselines = json.loads(output)
    assert result["protocol"]["model"] == model
    assert result["metrics"]["auc"] > 0.7
    assert [baseline["name"] for baseline in baselines] == ["always yes", "complexity alone"]
