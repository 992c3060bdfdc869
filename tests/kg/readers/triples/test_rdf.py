"""N-Triples, N-Quads and Turtle."""

import pytest

from kg.errors import InputError
from pipelines.build import build
from tests.kg.readers.triples.test_graph_files import (
    build_file,
    format_rows,
    list_edges,
    list_expected,
    write_files,
)

STATEMENT = "<http://e.org/{h}> <http://e.org/{r}> <http://e.org/{t}>"
PREFIXES = "@prefix : <http://e.org/> .\nPREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>\n"


@pytest.mark.parametrize(
    ("name", "preamble", "row"),
    [
        ("g.nt", "", STATEMENT + " ."),
        ("g.nt.gz", "# A comment\n", STATEMENT + "."),
        ("g.txt", "", STATEMENT + " . # comment"),
        ("g.tsv", "", STATEMENT.replace(" ", "\t") + " ."),
        ("g.csv", "", STATEMENT + " <http://e.org/graph> ."),
        ("g.ttl", PREFIXES, ":{h} :{r} :{t} ."),
        ("g.backup", PREFIXES, ":{h}\n  :{r} :{t} ."),
        ("g.trig", PREFIXES, ":graph {{ :{h} :{r} :{t} }}"),
    ],
)
def test_read_rdf_gives_the_same_edges_in_each_syntax(tmp_path, name, preamble, row):
    graph = build_file(tmp_path, name, preamble + format_rows(row))
    assert list_edges(graph) == list_expected(STATEMENT.replace("<", "").replace(">", ""))


def test_read_rdf_turns_labels_and_descriptions_into_names_and_text(tmp_path):
    files = {
        "edges-1.ttl": PREFIXES + ":fox :hunts :hare ; :legs 4 .",
        "labels.ttl": PREFIXES
        + ':fox rdfs:label "Fuchs"@de, "Fox"@en-GB ; rdfs:comment """A red\ncanid.""" .'
        + ':hare :name "Li\\u00e8vre"@fr . :hunts rdfs:label "hunts" .',
    }
    graph = build(write_files(tmp_path, files))
    assert graph.ids == ["http://e.org/fox", "http://e.org/hare"]
    assert (graph.names, graph.texts) == (["Fox", "Lièvre"], ["A red\ncanid.", ""])
    assert "edges-1.ttl: skipped 1 statement" in "".join(graph.notes)


def test_read_rdf_numbers_blank_nodes_per_file(tmp_path):
    text = "@prefix : <#> . <fox> :has [ :near _:den ] ."
    graph = build(write_files(tmp_path, {"a.ttl": text, "b.ttl": text}))
    assert graph.ids == ["_:#1", "_:#2", "_:den", "_:den~2", "fox"]


def test_read_rdf_does_not_merge_anonymous_nodes_of_two_splits(tmp_path):
    text = PREFIXES + ":fox :has [] ."
    assert len(build(write_files(tmp_path, {"train.ttl": text, "test.ttl": text})).ids) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_rows(STATEMENT + " .") + "<http://e.org/a> <http://e.o", "row 7: not valid N-Tri"),
        (PREFIXES + ":a x:b :c .", "row 3: not valid"),
        (PREFIXES + ':a rdfs:label "A" .', "has no edge"),
        ("<a:a> <a:b> " + "<<( <a:a> <a:b> " * 101 + "<a:c>" + " )>>" * 101 + " .", "100 deep"),
    ],
)
def test_read_rdf_rejects_invalid_input(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        build_file(tmp_path, "g.ttl", text)
