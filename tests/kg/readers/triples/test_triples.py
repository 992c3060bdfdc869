import numpy as np
import pytest

from kg.graph import Split
from pipelines.build import build

TRIPLES = [("007", "likes", "nan"), ("7", "is near", "007"), ("nan", "likes", "é")]


def get_triples(graph, split=Split.TRAIN):
    return {
        (graph.ids[h], graph.relations[r], graph.ids[t]) for h, r, t in graph.get_split_edges(split)
    }


def format_lines(separator, triples=TRIPLES, quote=""):
    return "".join(separator.join(quote + cell + quote for cell in row) + "\n" for row in triples)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train_txt", format_lines("\t")),
        ("graph_csv", format_lines(",", quote='"')),
        ("test_csv", "Our graph\n\n" + format_lines(";")),
        ("graph_tsv", format_lines("\t").encode("utf-16")),
        ("graph_csv", "Subject,Predicate,Object\n" + format_lines(",")),
        (
            "graph_csv",
            "tail,head,relation,weight\n"
            + format_lines(",", [(t, h, r, "1") for h, r, t in TRIPLES]),
        ),
        ("graph_txt", format_lines(" ", quote='"')),
        (
            "graph_jsonl",
            "".join(f'{{"head":"{h}","relation":"{r}","tail":"{t}"}}\n' for h, r, t in TRIPLES),
        ),
    ],
)
def test_build_reads_every_format_of_a_triples_file(write_source, name, content):
    [path] = write_source(**{name: content}).iterdir()
    graph = build(path)
    assert graph.types == {"entity": range(4)}
    assert set().union(*(get_triples(graph, split) for split in Split)) == set(TRIPLES)


def test_build_keeps_a_triple_that_resembles_a_header(write_source):
    triples = [("a", "r", "b"), ("h", "r", "t"), ("source", "type", "target")]
    assert get_triples(build(write_source(train_tsv=format_lines("\t", triples)))) == set(triples)


def test_build_keeps_provided_splits_types_and_text(write_source):
    graph = build(
        write_source(
            train_tsv=format_lines("\t") + format_lines("\t", TRIPLES[:1]),
            valid_tsv="7\tlikes\té\n",
            test_tsv="new\tlikes\té\n" + format_lines("\t", TRIPLES[2:]),
            entities_csv="id,type,text\n007,spy,An agent\n7,spy,\nnan,drink,\né,drink,\n",
        )
    )
    assert graph.ids == ["nan", "é", "new", "007", "7"]
    assert graph.types == {"drink": range(2), "entity": range(2, 3), "spy": range(3, 5)}
    assert graph.get_documents() == ["", "", "", "An agent", ""]
    assert get_triples(graph) == set(TRIPLES[:2])  # the third is a test triple too
    assert get_triples(graph, Split.VALID) == {("7", "likes", "é")}
    assert len(get_triples(graph, Split.TEST)) == 2
    for expected in ("1 repeated triple", "1 triple stood in two splits", "lacks 1 node"):
        assert expected in "\n".join(graph.notes)


def test_build_unifies_spellings_of_a_node_type(write_source):
    entities = "id,type\n007,spy\n7,spy\nnan,SPY\né,Spy.\n"
    assert build(write_source(train_tsv=format_lines("\t"), entities_csv=entities)).types == {
        "spy": range(4)
    }


def test_build_draws_a_missing_split_from_training(write_source):
    dense = [(f"n{a}", "r", f"n{b}") for a in range(10) for b in range(10)]
    graph = build(
        write_source(
            train_tsv=format_lines("\t", dense[1:]), test_tsv=format_lines("\t", dense[:1])
        )
    )
    assert np.bincount(graph.splits).tolist() == [94, 5, 1]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            {"train_tsv": format_lines("\t") + "a\tb\n"},
            "train.tsv, row 4: the 'tail' cell is empty",
        ),
        ({"train_tsv": format_lines("\t") + "a\tb"}, "row 4: stops after 2 of 3"),
        ({"test_tsv": format_lines("\t"), "valid_tsv": format_lines("\t")}, "no train table"),
        ({"train_tsv": format_lines("\t"), "entities_csv": "id\n7\n7\n"}, "already used in row 2"),
        ({"train_tsv": format_lines("\t"), "entities_csv": "id\nx\n"}, "no triple names 'x'"),
        ({"train_tsv": format_lines("\t"), "concepts_csv": "name\nx\n"}, "Build from one kind"),
    ],
)
def test_build_rejects_invalid_triples(write_source, kg, tmp_path, source, message):
    assert message in kg("build", write_source(**source), "-o", tmp_path / "graph.h5", status=2)
