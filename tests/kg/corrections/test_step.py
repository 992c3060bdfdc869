"""The effect of a corrections table on a build."""

import random
import warnings

import polars as pl
import pytest

import mooc_kg
from kg.catalogue import Catalogue, NodeEntries
from kg.construction.edges import build_tag_matrix
from kg.correction_rows import ACTIONS, Correction
from kg.corrections.step import apply_corrections
from kg.diagnostics import decode_notes
from kg.errors import InputError
from kg.graph_file import load_graph
from kg.ontology.linking import link_by_words
from kg.ontology.loading import load_ontology
from pipelines.build import build
from pipelines.inputs import resolve_labels

HEADER = "action,subject,object\n"
LECTURES = """id,course,title,text
l1,c,Start,A matrix has an eigenvector. Matrices hold numbers.
l2,c,Descent,Gradient descent needs a learning rate. Steepest descent is slow.
l3,c,Start,Steepest descent uses a matrix and a Hessian matrix. Downhill search.
"""
CONCEPTS = """id,name,aliases,description
m,matrix,array,
e,eigenvector,,
g,gradient descent,GD,
s,steepest descent,,Going down.
"""


@pytest.fixture
def build_corrected(write_source):
    def build_source(rows, **files):
        files = {"lectures_csv": LECTURES, "concepts_csv": CONCEPTS} | files
        return build(write_source(corrections_csv=HEADER + rows, **files))

    return build_source


def get_concepts(graph):
    return {graph.ids[node]: graph.names[node] for node in graph.concept_nodes}


def get_mentions(graph, id_):
    return build_tag_matrix(graph).toarray()[:, graph.ids.index(id_)].tolist()


def get_link(graph, id_):
    ontology = load_ontology(graph.curriculum.ontology)
    links = link_by_words(graph, build_tag_matrix(graph), ontology)
    return [*ontology.names, None][links.concepts[graph.ids.index(id_)]]


def get_labels(graph, rows):
    return {(graph.ids[first], graph.ids[second], label) for first, second, label in rows.tolist()}


def correct_mined(write_source, concepts, *rows):
    """Correct a catalogue with listed concepts and the mined `concepts`, a name -> aliases dict."""
    graph = build(write_source(lectures_csv=LECTURES, concepts_csv=CONCEPTS))
    entries = [
        NodeEntries(graph.ids[span], graph.names[span], graph.texts[span])
        for span in map(graph.get_node_slice, graph.types)
    ]
    names = list(concepts)
    catalogue = Catalogue(*entries, graph.curriculum, None, [], [], []).add_concepts(
        NodeEntries(names, names, [""] * len(names)), [*concepts.values()], ["mined"] * len(names)
    )
    return apply_corrections(catalogue, {"t": [Correction(*row) for row in rows]}, lambda c: c)


def test_merge_keeps_mentions_description_and_labels(build_corrected):
    labels = "prerequisite,concept,label\nm,s,1\nm,g,0\ns,g,1\ns,e,0\n"
    graph = build_corrected("merge,Steepest Descent,GD\n", prerequisites_csv=labels)
    assert get_concepts(graph) == {"e": "eigenvector", "g": "gradient descent", "m": "matrix"}
    assert get_mentions(graph, "g") == [0, 2, 1]
    assert graph.texts[1] == "Going down."
    assert get_labels(graph, graph.curriculum.prerequisites) == {("m", "g", 1), ("g", "e", 0)}


def test_given_tags_follow_a_merge_and_gain_added_concepts(build_corrected):
    tags = "concept,lecture\ns,l1\ns,l2\ng,l2\ne,l1\n"
    graph = build_corrected("merge,s,g\nremove,e\nadd,learning rate\n", tags_csv=tags)
    assert get_mentions(graph, "g") == [1, 1, 0]
    assert get_mentions(graph, "learning rate") == [0, 1, 0]
    assert get_mentions(graph, "m") == [0, 0, 0]


def test_added_concept_is_tagged_defined_and_can_be_labelled(build_corrected):
    labels = "prerequisite,concept\nmatrix,Hessian matrix\n"
    graph = build_corrected("add,Hessian matrix\nadd,matrix\n", prerequisites_csv=labels)
    assert get_mentions(graph, "Hessian matrix") == [0, 0, 1]
    assert "second" in graph.texts[graph.ids.index("Hessian matrix")]
    assert get_labels(graph, graph.curriculum.prerequisites) == {("m", "Hessian matrix", 1)}
    assert graph.curriculum.corrections.causes == ("", "")


def test_rename_keeps_id_mentions_and_ontology_link(build_corrected):
    graph = build_corrected("rename,gradient descent,entropy\nrename,entropy,Kernel trick\n")
    assert get_concepts(graph)["g"] == "Kernel trick"
    assert graph.curriculum.concept_lists["aliases"][1] == ["GD", "gradient descent", "entropy"]
    assert get_mentions(graph, "g") == [0, 1, 0]
    assert get_link(graph, "g") == "gradient descent"


def test_label_table_may_use_a_new_name_that_the_text_has(build_corrected):
    labels = "prerequisite,concept\nm,downhill search\n"
    rows = "rename,s,downhill search\naccept,e,downhill search\n"
    graph = build_corrected(rows, prerequisites_csv=labels)
    assert get_labels(graph, graph.curriculum.prerequisites) == {("m", "s", 1)}


def test_lectures_are_renamed_by_id_or_title(build_corrected):
    graph = build_corrected("rename,lecture:l1,One\nrename,descent,Two\nrename,Two,2\n")
    assert graph.names[graph.get_node_slice("lecture")] == ["One", "2", "Start"]


def test_verdicts_follow_renames_and_merges_and_the_last_wins(build_corrected):
    graph = build_corrected(
        "accept,array,steepest descent\nrename,matrix,grid\nmerge,s,g\nreject,grid,s\n"
        "accept,e,matrix\naccept,matrix,e\nadd,rate\naccept,rate,g\nremove,rate\n"
    )
    assert graph.curriculum.corrections.verdicts == (("m", "g", 0), ("m", "e", 1))
    assert not len(graph.curriculum.prerequisites)


def test_inapplicable_rows_are_reported_with_number_and_cause(build_corrected):
    rows_and_causes = [
        ("remove,tensor", "there is no concept 'tensor'"),
        ("accept,Hessian,m", "there is no concept 'Hessian'"),
        ("add,Hessian", ""),
        ("remove,e", ""),
        ("accept,m,eigenvector", "row 5 removed 'eigenvector'"),
        ("merge,GD,g", "subject and object are both 'gradient descent'"),
        ("merge,tensor,m", "there is no concept 'tensor'"),
        ("rename,Start,x", "use one of the ids 'lecture:l1', 'lecture:l3'"),
        ("rename,s,Matrix", "the concept 'm' has that name; use merge"),
        ("rename,tensor,x", "there is no concept or lecture 'tensor'"),
        ("add,GD", "already a name of 'gradient descent'"),
        ("delete,m", "action must be one of"),
        ("add,eigenvector", ""),
    ]
    graph = build_corrected("".join(f"{row}\n" for row, _ in rows_and_causes))
    expected = [(number, cause) for number, (_, cause) in enumerate(rows_and_causes, 2) if cause]
    for message, (number, cause) in zip(decode_notes(graph.notes)[1], expected, strict=True):
        assert message.startswith(f"corrections.csv, row {number}: ")
        assert cause in message
    assert set(get_concepts(graph)) == {"Hessian", "e", "g", "m", "s"}


def test_merging_an_unlisted_term_moves_its_mentions(build_corrected):
    assert get_mentions(build_corrected("merge,downhill search,g\n"), "g") == [0, 1, 1]


@pytest.mark.parametrize(
    ("mined", "spelling"),
    [
        ({"toy model": ["toy"]}, "toy"),
        ({"toy-models": []}, "toy model"),
        ({"singular value decomposition": []}, "SVD"),
        ({"singular value decomposition": []}, "SVD (linear-algebra)"),
    ],
)
def test_removed_concept_does_not_return_under_a_synonym(write_source, mined, spelling):
    assert correct_mined(write_source, mined, ("remove", spelling)).concepts.ids == [*"egms"]


def test_mined_synonym_of_a_listed_concept_follows_it(write_source):
    mined = {"eigenvectors": []}
    assert correct_mined(write_source, mined, ("remove", "e")).concepts.ids == [*"gms"]
    assert correct_mined(write_source, mined, ("merge", "e", "m")).concepts.ids == [*"gms"]
    assert correct_mined(write_source, mined, ("remove", *mined)).concepts.ids == [*"egms"]


def test_rows_outlast_the_selection_of_the_miner(write_source):
    catalogue = correct_mined(
        write_source,
        {"grid": []},
        ("rename", "learning rate", "step size"),
        ("merge", "s", "downhill search"),
        ("accept", "m", "Hessian matrix"),
        ("reject", "m", "numbers"),
        ("remove", "slow"),
        ("accept", "slow", "m"),
        ("accept", "numbers", "tensor"),
    )
    expected = ["Hessian matrix", "downhill search", "e", "g", "grid", "learning rate", "m"]
    assert catalogue.concepts.ids == expected
    assert [*map(bool, catalogue.curriculum.corrections.causes)] == [False] * 5 + [True] * 2


def test_renamed_concept_absorbs_a_mined_namesake(write_source):
    concepts = correct_mined(write_source, {"grid": []}, ("rename", "m", "grid")).concepts
    assert (concepts.ids, concepts.names[2]) == ([*"egms"], "grid")


def test_inapplicable_rows_change_nothing_in_random_tables(build_corrected):
    rng, names = random.Random(0), ["m", "array", "e", "GD", "s", "learning rate", "x", "l2"]
    for _ in range(4):
        rows = [
            f"{action},{rng.choice(names)},{rng.choice(names) * (action in ACTIONS[2:])}\n"
            for action in rng.choices(ACTIONS, k=12)
        ]
        graph = build_corrected("".join(rows))
        record = graph.curriculum.corrections
        applied = [row for row, cause in zip(rows, record.causes, strict=True) if not cause]
        other = build_corrected("".join(applied))
        assert (other.ids, other.names) == (graph.ids, graph.names)
        assert other.curriculum.corrections.verdicts == record.verdicts
        assert {id_ for row in record.verdicts for id_ in row[:2]} <= set(get_concepts(graph))


def test_label_file_may_use_former_names(build_corrected, tmp_path):
    graph = build_corrected("merge,s,g\nrename,m,grid\n")
    (path := tmp_path / "labels.csv").write_text("prerequisite,concept\nMatrix,s\ngrid,e\ns,g\n")
    labels = resolve_labels(path, graph, "graph").rows
    assert get_labels(graph, labels) == {("m", "g", 1), ("m", "e", 1)}


def test_option_overrides_the_table_in_the_source(kg, write_source, tmp_path):
    source = write_source(
        lectures_csv=LECTURES, concepts_csv=CONCEPTS, corrections_csv=HEADER + "remove,m\n"
    )
    (path := tmp_path / "mine.csv").write_text(HEADER + "remove,e\naccept,m,g\n")
    kg("build", source, "--corrections", path, "-o", tmp_path / "graph.h5")
    graph = load_graph(tmp_path / "graph.h5")
    assert set(get_concepts(graph)) == {*"gms"}
    assert graph.curriculum.corrections == build(source, corrections=path).curriculum.corrections
    assert "corrections.csv: is a corrections table, and is not applied" in graph.notes[0]
    error = kg("build", source, "--corrections", path, "-o", path, "--force", status=2)
    assert "is also an input" in error


@pytest.mark.parametrize("name", ["fixes_txt", "edges_csv", "train_tsv"])
def test_table_among_documents_is_neither_lecture_nor_triples(write_source, name):
    files = {"a_md": "# A\nA matrix has rows.", name: HEADER + "merge,a,b\naccept,c,d\n"}
    graph = build(write_source(**files), mine=0)
    assert graph.count_nodes("lecture") == 1
    assert "is a corrections table, and is not applied" in graph.notes[0]


def test_triples_with_an_action_column_stay_triples(write_source):
    source = write_source(train_csv="subject,action,object\na,likes,b\nb,add,c\nc,likes,a\n")
    assert "likes" in build(source).relations
    with pytest.raises(InputError, match="the sources are triples"):
        build(source, corrections=source / "other.csv")


def test_api_takes_a_frame(write_source):
    source = write_source(lectures_csv=LECTURES, concepts_csv=CONCEPTS)
    frame = pl.DataFrame({"action": ["remove"] * 2, "subject": ["e", "x"], "object": [None] * 2})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert set(get_concepts(mooc_kg.build(source, corrections=frame))) == {*"gms"}
    assert "row 2: remove 'x' does not apply" in str(caught[0].message)
