"""kg update retrains the nodes whose triples or given tags changed, and no others."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mooc_kg
from kg import sample
from kg.construction.source_edges import SourceEdges, diff_source_edges
from kg.errors import InputError
from kg.utils.arrays import normalize_rows
from pipelines.update import update

OPTIONS = {"method": "complex", "dim": 64, "negatives": 16, "epochs": 30}
TAGS = [(f"l{i}", f"c{(i + offset) % 20}") for i in range(20) for offset in (0, 1)]


def generate_triples(seed):
    rows = np.random.default_rng(seed).integers([100, 2, 100], size=(600, 3))
    return [(f"n{head}", f"r{relation}", f"n{tail}") for head, relation, tail in rows]


TRIPLES = generate_triples(0)


@pytest.fixture
def build_triples(write_source):
    def build_graph(triples, seed=0, **splits):
        files = {
            f"{name}_tsv": "\n".join(map("\t".join, rows))
            for name, rows in ({"train": triples} | splits).items()
        }
        return mooc_kg.build(write_source(**files), seed=seed)

    return build_graph


def build_catalogue(tags, course_tags=()):
    lectures = [{"id": f"l{i}", "course": f"k{i // 10}", "title": f"Part {i}."} for i in range(20)]
    rows = [(lecture, None, concept) for lecture, concept in tags]
    rows += [(None, course, concept) for course, concept in course_tags]
    tables = {
        "lectures": pl.DataFrame(lectures),
        "concepts": pl.DataFrame([{"id": f"c{i}", "name": f"topic {i}"} for i in range(20)]),
        "tags": pl.DataFrame(rows, ["lecture", "course", "concept"], orient="row"),
    }
    return mooc_kg.build(tables=tables)


def find_changed_ids(old, new):
    old_rows = dict(zip(old.ids, old.vectors, strict=True))
    rows = zip(new.ids, new.vectors, strict=True)
    return {node for node, row in rows if not np.array_equal(row, old_rows.get(node))}


def compute_tail_rank(table, triple):
    head, tail = (table.ids.index(node) for node in triple[::2])
    relation_vector = table.relation_vectors[table.relations.index(triple[1])]
    (a, b), (c, d) = np.split(table.vectors[head], 2), np.split(relation_vector, 2)
    scores = table.vectors @ np.concatenate([a * c - b * d, a * d + b * c])
    return (scores >= scores[tail]).sum()


_triple_sets = st.sets(st.tuples(*map(st.sampled_from, ("abcd", "rs", "abcd"))))


@given(_triple_sets, _triple_sets, st.permutations("abcd"), st.permutations("abcd"))
def test_diff_source_edges_matches_set_difference(old_triples, new_triples, old_ids, new_ids):
    def encode_triples(triples, ids, relations):
        triples = {(h, r, t) for h, r, t in triples if h in ids and t in ids}
        rows = [(ids.index(h), relations.index(r), ids.index(t)) for h, r, t in triples]
        return SourceEdges(np.array(rows, np.int32).reshape(-1, 3), relations)

    old_ids, new_ids = old_ids[:3], new_ids[:3]
    old_rows = np.array([old_ids.index(node) if node in old_ids else -1 for node in new_ids])
    old, new = (
        encode_triples(old_triples, old_ids, ["s", "r"]),
        encode_triples(new_triples, new_ids, ["r", "s"]),
    )
    diff = diff_source_edges(old, new, old_rows, 3)
    expected = {t for t in old_triples ^ new_triples if {*t[::2]} <= {*old_ids} & {*new_ids}}
    added = {(new_ids[h], "rs"[r], new_ids[t]) for h, r, t in diff.added_edges}
    assert added == expected & new_triples
    assert {new_ids[i] for i in diff.changed_nodes} == {node for t in expected for node in t[::2]}


def test_update_retrains_both_ends_of_changed_triples(build_triples, tmp_path):
    old = mooc_kg.pretrain(build_triples(TRIPLES), tmp_path / "table.h5", **OPTIONS)
    added = ("n1", "r0", "n2")
    triples = [t for t in [added, ("new", "r0", "n3"), *TRIPLES[1:]] if "n4" not in t]
    result = update(build_triples(triples, seed=1), tmp_path / "table.h5")
    assert find_changed_ids(old, result.table) == {"new", "n1", "n2", *TRIPLES[0][::2]}
    assert result.changes["entity"] == {"kept": 95, "new": 1, "edited": 4, "removed": 1}
    assert compute_tail_rank(result.table, added) <= 10 < compute_tail_rank(old, added)
    assert not find_changed_ids(result.table, update(build_triples(triples), result.table).table)


def test_update_advises_pretraining_if_all_triples_are_replaced(build_triples):
    old, triples = mooc_kg.pretrain(build_triples(TRIPLES), **OPTIONS), generate_triples(1)
    with pytest.warns(UserWarning, match="100 nodes have changed.*kg pretrain"):
        table = update(build_triples(triples), old).table
    assert np.median([compute_tail_rank(table, triple) for triple in triples]) <= 5


def test_update_holds_out_a_given_split_until_its_triples_move_to_train(build_triples):
    test = [("n1", "r0", "n2"), ("n5", "r1", "n6")]
    old = mooc_kg.pretrain(build_triples(TRIPLES, test=test[:1]), **OPTIONS)
    table = update(build_triples(TRIPLES, test=test), old).table
    assert not find_changed_ids(old, table)
    moved = update(build_triples(TRIPLES + test[:1], test=test[1:]), table).table
    assert find_changed_ids(old, moved) == {"n1", "n2"}


@pytest.mark.parametrize("splits", [{}, {"test": [("n5", "r1", "n6")]}])
def test_update_warns_until_a_table_without_edges_has_seen_its_graph(build_triples, splits):
    graph = build_triples(TRIPLES, **splits)
    changed = build_triples([("n1", "r0", "n2"), *TRIPLES], **splits)
    old = replace(mooc_kg.pretrain(graph, **OPTIONS | {"epochs": 1}), source_edges=None)
    with pytest.warns(UserWarning, match="does not record its edges"):
        assert update(changed, old).table.source_edges is None
    assert find_changed_ids(old, update(changed, update(graph, old).table).table) == {"n1", "n2"}


@pytest.mark.parametrize(
    "options", [{}, {"text": False}, {"method": "rote", "dim": 32, "epochs": 5}]
)
def test_update_retrains_the_ends_of_changed_given_tags(tiny_encoder, tmp_path, options):
    path = tmp_path / "table.h5"
    old = mooc_kg.pretrain(build_catalogue(TAGS), path, encoder=tiny_encoder, **options)
    table = update(build_catalogue([("l0", "c9"), *TAGS[1:]], [("k1", "c5")]), path).table
    assert find_changed_ids(old, table) == {"l0", "c0", "c9", "k1", "c5"}


@pytest.mark.parametrize("text", [True, False])
def test_update_fits_a_catalogue_whose_tags_are_all_replaced(tiny_encoder, text):
    old = mooc_kg.pretrain(build_catalogue(TAGS), encoder=tiny_encoder, text=text)
    graph = build_catalogue([(name, f"c{(int(concept[1:]) + 7) % 20}") for name, concept in TAGS])
    with pytest.warns(UserWarning, match="42 nodes have changed"):
        updated = update(graph, old).table
    heads, _, tails = graph.edges[graph.edges[:, 1] == 0].T
    before, after = (
        normalize_rows(table.vectors[:, : old.semantic_dim]) for table in (old, updated)
    )
    assert (
        np.vecdot(after[heads], after[tails]).mean()
        > np.vecdot(before[heads], before[tails]).mean()
    )


def test_update_ignores_edges_for_a_method_that_reads_none():
    old = mooc_kg.pretrain(build_catalogue(TAGS), method="random")
    assert not find_changed_ids(old, update(build_catalogue(TAGS[1:]), old).table)


def test_update_ignores_tags_that_come_from_the_text():
    def build_graph(*names):
        lectures = [{"id": f"l{i}", "course": "k", "title": "Gradient descent."} for i in range(9)]
        concepts = pl.DataFrame({"name": ["gradient", *names]})
        return mooc_kg.build(tables={"lectures": pl.DataFrame(lectures), "concepts": concepts})

    old, graph = mooc_kg.pretrain(build_graph(), text=False), build_graph("gradient descent")
    assert graph.ids.index("gradient") not in graph.edges[graph.edges[:, 1] == 0, 2]
    assert find_changed_ids(old, update(graph, old).table) == {"gradient descent"}


def test_update_rejects_text_in_an_unsupported_language(sample_files, write_source):
    directory = write_source(
        lectures_csv="id,course,title\nzh1,zh,函数的导数描述了函数在某一点的变化率。\n"
    )
    with pytest.raises(InputError, match=r"cannot read.*zh1"):
        update(mooc_kg.build([sample.FOLDER, directory]), sample_files[1])
