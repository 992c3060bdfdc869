"""Mining, linking, prerequisites, paths and findings with an ontology that the tests define."""

import json

import numpy as np
import polars as pl
import pytest

from kg.construction.edges import build_tag_matrix
from kg.errors import InputError
from kg.graph_file import load_graph
from kg.mining.corpus import Lecture
from kg.mining.ranking import ranked_concepts
from kg.table import load_table
from pipelines.build import build
from pipelines.context import QueryContext
from pipelines.paths import find_path
from pipelines.prerequisites.queries import PrerequisiteQueries
from pipelines.pretrain import pretrain
from pipelines.report.writer import write_report
from pipelines.update import update

SUBJECT = """# Beekeeping
insect | 1 | An animal with six legs. |
pheromone | 4 | A chemical signal between animals. |
honey bee | 4 | A social insect that is kept for honey. | insect
queen bee; laying queen | 4 | The fertile female of a colony. | honey bee; pheromone
alarm signal | 4 | A scent that calls guards. | pheromone
swarming | 4 | The departure of a colony. | queen bee; brood frame
brood frame | 4 | A comb in which the young are raised. | honey bee
"""
LECTURES = {
    "Honey bees": "We keep the honey bee. Each honey bee works, and the honey bee flies.",
    "The queen bee": "We mark the queen bee. The laying queen walks, and the queen bee lays.",
    "Alarm signals": "We smell the alarm signal. The alarm signal spreads. Heed an alarm signal.",
    "Swarming": "We watch for swarming. In May, swarming starts. We prevent swarming.",
    "Brood frames": "We lift the brood frame. The brood frame is heavy. Check a brood frame.",
}
ALGEBRA = (
    "Solve the linear equation for the variable. The coefficient multiplies the variable. "
    "Combine like terms, use the distributive property, and keep the variable. "
    "A linear equation has like terms, a coefficient and the distributive property. "
)
PROGRAMMING = (
    "Assign a string to the variable. The for loop updates the variable. "
    "A local variable has a data type. The compiler checks the variable in a while loop. "
    "A for loop, a while loop, a local variable and a data type need a compiler. "
)


def write_lectures(path, rows):
    frame = pl.DataFrame(rows, ["course", "title", "text"], orient="row")
    frame.with_columns(id=pl.format("v{}", pl.int_range(pl.len()))).write_csv(path)
    return path


@pytest.fixture(scope="module")
def bee_files(tmp_path_factory, tiny_encoder):
    directory = tmp_path_factory.mktemp("bees")
    (directory / "bees.txt").write_text(SUBJECT)
    source = write_lectures(
        directory / "lectures.csv", [("bees", *row) for row in LECTURES.items()]
    )
    graph = build(
        source, directory / "g.h5", ontology=directory / "bees.txt", builtin_ontology=False, mine=5
    )
    (directory / "bees.txt").unlink()  # the graph stores it
    pretrain(graph, directory / "t.h5", encoder=tiny_encoder)
    return directory / "g.h5", directory / "t.h5"


def plan_path(files, goal, known=()):
    context = QueryContext(*files)
    return [
        (step.id, step.lecture)
        for step in find_path(context, context.get_prerequisites(), goal, known)
    ]


def test_build_mines_the_ontology_concepts_with_synonyms_and_definitions(bee_files):
    graph = load_graph(bee_files[0])
    assert graph.ids[:5] == ["alarm signal", "brood frame", "honey bee", "queen bee", "swarming"]
    assert graph.texts[3] == "The fertile female of a colony."
    assert build_tag_matrix(graph)[1, 3] == 4  # the title, two names and one alias


def test_prerequisites_follow_the_ontology_against_the_teaching_order(bee_files):
    rows = PrerequisiteQueries(QueryContext(*bee_files).get_prerequisites()).get_direct_pairs()
    evidence = {(row[0], row[1]): row[-1] for row in rows.rows()}
    assert evidence.keys() == {
        ("honey bee", "queen bee"),
        ("honey bee", "brood frame"),
        ("queen bee", "swarming"),
        ("brood frame", "swarming"),
    }
    assert evidence["queen bee", "swarming"].startswith(
        "in the ontology (bees): queen bee → swarming; "
        "taught earlier: “The queen bee” before “Swarming”"
    )


def test_find_path_shows_what_no_lecture_teaches_and_omits_what_is_assumed(bee_files):
    assert plan_path(bee_files, "queen bee") == [
        ("honey bee", "v0"),
        ("ontology:bees:pheromone", None),
        ("queen bee", "v1"),
    ]
    assert plan_path(bee_files, "queen bee", ["Pheromones", "honey bee"]) == [("queen bee", "v1")]


def test_find_path_names_no_lecture_after_the_goal(bee_files):
    assert dict(plan_path(bee_files, "swarming"))["brood frame"] is None


def test_find_path_offers_concepts_by_meaning_for_an_unknown_goal(bee_files):
    with pytest.raises(InputError, match=r"nearest concepts by meaning are:\n  concept:"):
        plan_path(bee_files, "why colonies leave")


def test_write_report_finds_a_gap_that_only_the_ontology_has(bee_files, tmp_path):
    gaps = [f for f in write_report(*bee_files, tmp_path / "r.html").findings if f["kind"] == "gap"]
    assert [(gap["concept"], gap["needed_by"]) for gap in gaps] == [
        ("ontology:bees:pheromone", ["queen bee", "alarm signal"])
    ]


def test_export_ranks_concepts_with_counts_origin_and_link(kg, bee_files, tmp_path):
    kg("export", bee_files[0], "--to", "catalogue", "-o", tmp_path / "tables")
    row = pl.read_csv(tmp_path / "tables" / "concepts.csv").row(
        by_predicate=pl.col("id") == "swarming", named=True
    )
    assert (row["mention_count"], row["lecture_count"]) == (4, 1)
    assert (row["origin"], row["ontology"]) == ("ontology", "bees:swarming")
    rebuilt = json.loads(
        kg("build", tmp_path / "tables", "-o", tmp_path / "g.h5", "--no-ontology", "--json")
    )
    assert (rebuilt["fingerprint"], rebuilt["warnings"]) == (
        load_graph(bee_files[0]).fingerprint,
        [],
    )


def test_update_matches_new_concepts_by_meaning(bee_files, tmp_path):
    (tmp_path / "bees.txt").write_text(SUBJECT)
    rows = [("bees", *row) for row in LECTURES.items()]
    rows.append(("bees", "Pheromones", "We test the pheromone. The pheromone fades."))
    source = write_lectures(tmp_path / "lectures.csv", rows)
    graph = build(source, ontology=tmp_path / "bees.txt", builtin_ontology=False, mine=6)
    update(graph, bee_files[1], tmp_path / "t.h5")
    matches = load_table(tmp_path / "t.h5").ontology_matches
    assert [matches.ids[index] for index in matches.indices[:, 0, 0]] == [
        f"bees:{name}" for name in graph.names[:6]
    ]


def test_build_separates_homonyms_by_course(tmp_path):
    rows = [("math", "Week 1", ALGEBRA), ("code", "Week 2", PROGRAMMING)]
    graph = build(write_lectures(tmp_path / "lectures.csv", rows), mine=30)
    concepts = [graph.ids.index(f"variable ({subject})") for subject in ("algebra", "programming")]
    assert np.array_equal(build_tag_matrix(graph)[:, concepts].toarray(), [[3, 0], [0, 3]])


def test_ranked_concepts_keeps_the_concepts_of_a_course_when_another_is_added():
    courses = [[Lecture("", text)] for text in (ALGEBRA, PROGRAMMING * 3)]
    alone, together = ({c.name for c in ranked_concepts(part)} for part in (courses[:1], courses))
    assert "linear equation" in alone
    assert alone < together


def test_ranked_concepts_merges_acronym_plurals_and_skips_numbered_codes():
    text = (
        "The QPU runs the kernel. We rent two QPUs. A QPU is fast, and the QPUs are hot. "
        "The REQ01-01 is open. The REQ01-02 is open. See the REQ01-01 and the REQ01-02."
    )
    names = [concept.name for concept in ranked_concepts([[Lecture("", text)]], 20)]
    assert [name for name in names if name.startswith(("QPU", "REQ"))] == ["QPU"]


def test_find_path_adds_no_ontology_step_to_labelled_prerequisites(bee_files, tmp_path):
    (tmp_path / "labels.csv").write_text("prerequisite,concept\nhoney bee,queen bee\n")
    context = QueryContext(*bee_files)
    steps = find_path(context, context.get_prerequisites(tmp_path / "labels.csv"), "queen bee")
    assert [step.id for step in steps] == ["honey bee", "queen bee"]
