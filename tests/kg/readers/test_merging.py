import numpy as np
import pytest

from kg import sample
from kg.catalogue import NodeEntries
from kg.construction.edges import build_tag_matrix
from pipelines.build import build
from tests.kg.readers.exports import (
    OLX,
    OLX_OUTLINE,
    get_outline,
    join_notes,
    read_catalogue,
    write_bundle,
)


def create_tables(course, first, second):
    return {
        "lectures.csv": f"id,course,title\n1,{course},{first}\n2,{course},{second}\n",
        "concepts.csv": f"id,name,aliases\nk1,{first},{course}\nk2,{second},\n",
        "tags.csv": "lecture,concept\n1,k1\n2,k2\n",
        "prerequisites.csv": "prerequisite,concept\nk1,k2\n",
        "views.csv": "learner,lecture\nu,2\nu,1\n",
    }


@pytest.mark.parametrize(("course", "renamed"), [("b", "b"), ("a", "a (2)")])
def test_merge_scopes_ids_to_their_source(tmp_path, course, renamed):
    catalogue = read_catalogue(
        write_bundle(tmp_path / "x", create_tables("a", "Set", "Limit")),
        write_bundle(tmp_path / "y", create_tables(course, "limit", "Series")),
    )
    assert catalogue.lectures.ids == ["a/1", "a/2", f"{renamed}/1", f"{renamed}/2"]
    assert catalogue.concepts.names == ["Set", "Limit", "Series"]
    assert catalogue.curriculum.concept_lists["aliases"] == [["a"], [course], []]
    assert catalogue.lecture_tags.tolist() == [[0, 0], [1, 1], [2, 1], [3, 2]]
    assert catalogue.curriculum.prerequisites.tolist() == [[0, 1, 1], [1, 2, 1]]
    views = catalogue.curriculum.views
    assert (views.lectures.tolist(), views.offsets.tolist()) == ([1, 0, 3, 2], [0, 2, 4])


def test_merge_of_split_tables_gives_the_same_graph(tmp_path):
    files = {}
    for name in ("lectures", "concepts", "prerequisites", "views"):
        header, *rows = (sample.FOLDER / f"{name}.csv").read_text().splitlines(keepends=True)
        files[f"{name}-1.csv"] = header + "".join(rows[:15])
        files[f"{name}-2.csv"] = header + "".join(rows[15:])
    files["courses.csv"] = (sample.FOLDER / "courses.csv").read_text()
    split, whole = (
        build(sorted(write_bundle(tmp_path / "a", files).iterdir())),
        build(sample.FOLDER),
    )
    assert split.fingerprint == whole.fingerprint
    np.testing.assert_equal(split.curriculum.prerequisites, whole.curriculum.prerequisites)
    np.testing.assert_equal(vars(split.curriculum.views), vars(whole.curriculum.views))


def test_merge_orders_by_positions_across_files(tmp_path):
    header = "id,course,title,position\n"
    files = {"lectures.csv": header + "c,m,C,3\na,m,A,1\n", "lectures.txt": header + "b,m,B,2\n"}
    assert read_catalogue(write_bundle(tmp_path / "a", files)).lectures.ids == ["a", "b", "c"]


def test_merge_skips_a_duplicate_export(tmp_path):
    catalogue = read_catalogue(
        write_bundle(tmp_path / "a", OLX), write_bundle(tmp_path / "a.zip", OLX)
    )
    assert get_outline(catalogue) == OLX_OUTLINE
    assert "skipped 2 lectures given twice" in join_notes(catalogue)


def test_merge_keeps_directories_of_one_name_apart(tmp_path):
    directories = [write_bundle(tmp_path / name / "talks", {f"{name}.md": name}) for name in "ab"]
    assert read_catalogue(*directories).courses.ids == ["talks", "talks (2)"]


def test_merge_resolves_tables_against_an_export(tmp_path):
    tables = {
        "concepts.csv": "name\nvector\nmatrix\n",
        "prerequisites.csv": "prerequisite,concept\nVector,matrix\n",
        "views.csv": "user_id,video_id\nu,abc\nu,i4x-U-Alg_1-video-v1\nu,h1\nu,nothing\n",
    }
    paths = [write_bundle(tmp_path / "a.zip", OLX), *write_bundle(tmp_path / "b", tables).iterdir()]
    for graph in (build(paths), build(write_bundle(tmp_path / "c.zip", OLX | tables))):
        assert build_tag_matrix(graph).toarray().tolist() == [[0, 2], [1, 0]]
        assert graph.curriculum.prerequisites.tolist() == [[1, 0, 1]]
        assert graph.curriculum.views.lectures.tolist() == [1, 0]


def test_build_tags_an_untagged_source_from_its_text(tmp_path):
    tagged = write_bundle(tmp_path / "x", create_tables("zz", "Matrix", "Vector"))
    graph = build([tagged, write_bundle(tmp_path / "a.zip", OLX)], mine=0)
    assert build_tag_matrix(graph).toarray().tolist() == [[1, 0], [0, 1], [0, 2], [1, 0]]


def test_merge_disambiguates_lecture_ids_by_course(tmp_path):
    directories = [
        write_bundle(tmp_path / name, {"1.md": name, f"{name}.md": name}) for name in "ab"
    ]
    views = write_bundle(
        tmp_path / "c", {"views.csv": "learner,lecture,course\nu,1,b\nu,1,\nu,a,\n"}
    )
    catalogue = read_catalogue(*directories, views)
    assert catalogue.lectures.ids == ["a/1", "a", "b/1", "b"]
    assert catalogue.curriculum.views.lectures.tolist() == [2, 1]
    assert "skipped 1 view" in join_notes(catalogue)


def test_add_concepts_keeps_ids_sorted_and_remaps_references(tmp_path):
    catalogue = read_catalogue(write_bundle(tmp_path / "x", create_tables("a", "Set", "Limit")))
    concepts = NodeEntries(["k15", "b"], ["Ring", "Ball"], ["", ""])
    catalogue = catalogue.add_concepts(concepts, [["rng"], []], ["mined", "ontology"])
    assert catalogue.concepts.names == ["Ball", "Set", "Ring", "Limit"]
    assert catalogue.curriculum.concept_lists["aliases"] == [[], ["a"], ["rng"], []]
    assert catalogue.lecture_tags.tolist() == [[0, 1], [1, 3]]
    assert catalogue.curriculum.prerequisites.tolist() == [[1, 3, 1]]
