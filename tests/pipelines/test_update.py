import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import mooc_kg
from kg import sample
from kg.errors import InputError
from kg.table import load_table
from kg.utils.arrays import normalize_rows
from pipelines.evaluate.links import evaluate_links
from pipelines.update import update

TABLES = {name: pl.read_csv(sample.FOLDER / f"{name}.csv") for name in ("lectures", "concepts")}


def build_old_graph(path=None):
    """Build the sample without one lecture and one concept, with one edit and one extra lecture."""
    lectures = TABLES["lectures"].filter(pl.col("id") != "calculus-3")
    text = pl.when(id="calculus-2").then(pl.lit("Coming soon.")).otherwise("text").alias("text")
    lectures = lectures.with_columns(text)
    lectures = pl.concat([lectures, lectures[-1].with_columns(id=pl.lit("withdrawn"))])
    concepts = TABLES["concepts"].filter(pl.col("name") != "gradient")
    return mooc_kg.build(None, path, tables={"lectures": lectures, "concepts": concepts})


def get_rows_by_id(table):
    return dict(zip(table.ids, table.vectors, strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dim": 24},
        {"text": False},
        {"method": "bert"},
        {"method": "rote", "epochs": 5, "dim": 32},
    ],
)
def test_update_changes_only_new_and_edited_rows(tiny_encoder, options):
    old = mooc_kg.pretrain(build_old_graph(), encoder=tiny_encoder, **options)
    graph = mooc_kg.build(tables=TABLES)
    before, after = get_rows_by_id(old), get_rows_by_id(update(graph, old).table)
    assert list(after) == graph.ids
    changed = {id_ for id_, row in after.items() if not np.array_equal(row, before.get(id_))}
    assert changed == {"calculus-2", "calculus-3", "gradient"}
    assert all(np.isfinite(after[id_]).all() and after[id_].any() for id_ in changed)


def test_update_approximates_full_training(tiny_encoder, tmp_path, kg):
    graph, old, new = (tmp_path / name for name in ("g.h5", "old.h5", "new.h5"))
    mooc_kg.pretrain(build_old_graph(), old, encoder=tiny_encoder)
    full = mooc_kg.pretrain(mooc_kg.build(None, graph, tables=TABLES), encoder=tiny_encoder)
    changes = json.loads(kg("update", graph, old, "-o", new, "--json"))
    assert changes["lecture"] == {"kept": 35, "new": 1, "edited": 1, "removed": 1}
    indices = [full.ids.index(id_) for id_ in ("calculus-2", "calculus-3", "gradient")]
    updated, retrained = (normalize_rows(table.vectors) for table in (load_table(new), full))
    assert np.abs(updated[indices] @ updated.T - retrained[indices] @ retrained.T).mean() < 0.03
    assert "is also an input" in kg("update", graph, old, "-o", old, status=2)


def test_update_embeds_a_new_link_node_near_its_group(write_source):
    def build_graph(size):
        rows = [f"{g}{i}\tlikes\t{g}{j}" for g in "ab" for i in range(size) for j in range(i)]
        return mooc_kg.build(write_source(train_tsv="\n".join(rows)))

    old = mooc_kg.pretrain(build_graph(12), method="distmult", dim=16, epochs=30)
    graph = build_graph(13)
    model = mooc_kg.load(graph, update(graph, old).table)
    assert {id_[0] for id_ in model.similar("a12", k=5)["id"]} == {"a"}
    np.testing.assert_array_equal(model.table.relation_vectors, old.relation_vectors)
    with pytest.raises(InputError, match="trained on the held-out edges"):
        evaluate_links(graph, model.table)
    with pytest.raises(InputError, match="new relations"):
        update(mooc_kg.build(write_source(train_tsv="a1\thates\tb1")), old)


def test_update_warns_of_many_changes_and_missing_digests(tiny_encoder):
    small_graph = mooc_kg.build(tables=TABLES | {"lectures": TABLES["lectures"][:10]})
    old, graph = mooc_kg.pretrain(small_graph, encoder=tiny_encoder), mooc_kg.build(tables=TABLES)
    with pytest.warns(UserWarning, match="Training again"):
        update(graph, old)
    unrecorded = replace(old, digests=None)
    np.testing.assert_array_equal(update(small_graph, unrecorded).table.digests, old.digests)
    with pytest.warns(UserWarning) as caught:
        update(graph, unrecorded)
    assert "does not record its texts" in str(caught[0].message)
