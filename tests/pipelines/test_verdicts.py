"""Accepted and rejected prerequisites of a corrections table act as local labels."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from kg.correction_rows import CorrectionRecord
from kg.graph_file import load_graph
from pipelines.build import build
from pipelines.context import QueryContext
from pipelines.export import export


@pytest.fixture(scope="module")
def context(sample_files):
    return QueryContext(*sample_files)


def apply_verdicts(context, rows, labels=None):
    graph = context.graph
    verdicts = tuple((graph.ids[first], graph.ids[second], label) for first, second, label in rows)
    curriculum = replace(graph.curriculum, corrections=CorrectionRecord(verdicts=verdicts))
    return QueryContext(replace(graph, curriculum=curriculum), context.table).get_prerequisites(
        labels
    )


@pytest.mark.parametrize("labels", [None, []])
def test_many_verdicts_change_no_other_score(context, labels):
    pairs = np.array(list(permutations(context.graph.concept_nodes, 2)))
    before = context.get_prerequisites(labels).inference.score_pairs(pairs)
    is_corrected = pairs.max(axis=1) < 20
    rows = [(*pair, 0) for pair in pairs[is_corrected].tolist()]
    corrected = apply_verdicts(context, rows, labels)
    after = corrected.inference.score_pairs(pairs)
    assert before[is_corrected].max() > 0.5
    assert not after[is_corrected].any()
    np.testing.assert_array_equal(after[~is_corrected], before[~is_corrected])
    assert all(max(edge) >= 20 for edge in corrected.dag.edges)


def test_verdicts_override_a_label_file_and_win_its_cycles(context, tmp_path):
    (path := tmp_path / "labels.csv").write_text(
        "prerequisite,concept,label\nlimit,slope,1\nslope,vector,1\nbasis,matrix,1\n"
        "variance,integral,0\n"
    )
    index = context.graph.ids.index
    accepted = [("vector", "limit"), ("matrix", "basis"), ("variance", "integral")]
    accepted = [tuple(map(index, pair)) for pair in accepted]
    dag = apply_verdicts(context, [(*pair, 1) for pair in accepted], path).dag
    assert all(dag.edges[pair]["labelled"] for pair in accepted)
    assert not dag.has_edge(index("basis"), index("matrix"))


def test_exported_tables_keep_the_verdicts(write_source, sample_files, tmp_path):
    source = write_source(
        concepts_csv="name\n=a\nb\n", corrections_csv="action,subject,object\nreject,=a,b\n"
    )
    export(build(source), tmp_path / "tables", to="catalogue")
    assert build(tmp_path / "tables").curriculum.corrections.verdicts == (("=a", "b", 0),)
    export(load_graph(sample_files[0]), tmp_path / "tables", to="catalogue")
    assert not (tmp_path / "tables" / "corrections.csv").exists()
