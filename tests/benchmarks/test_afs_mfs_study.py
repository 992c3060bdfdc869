import gzip
import json
from math import log

import numpy as np
import pytest

from benchmarks.studies.afs_mfs_baselines import CLASSIFIERS, compute_refd, read_liang_features
from benchmarks.studies.afs_mfs_plan import StudyCell, StudyRow, plan_tables
from pipelines.build import build


def test_compute_refd_matches_worked_values(write_source, tmp_path):
    concepts = [
        {"name": "A", "links": ["Xa", "Yb"], "backlinks": ["Xa", "Zc"]},
        {"name": "B", "description": "Zc, Zc", "links": ["Xa", "Zc", "Wd"], "backlinks": ["Yb"]},
        {"name": "C"},
    ]
    graph = build(
        write_source(concepts_jsonl="\n".join(map(json.dumps, concepts))), tmp_path / "g.h5"
    )
    a, b, c = map(graph.ids.index, "ABC")
    pairs = np.array([[a, b], [b, a], [a, c]])
    # Two of B's three links link to A, and one of A's two links to B.
    assert compute_refd(graph, tf_idf=False)(pairs) == pytest.approx([1 / 6, -1 / 6, 0])
    shared, rare = log(3 / 2), log(3)
    weighted = (shared + 2 * rare) / (shared + 3 * rare) - rare / (shared + rare)
    assert compute_refd(graph, tf_idf=True)(pairs) == pytest.approx(
        [weighted, -weighted, 0], abs=1e-6
    )


@pytest.fixture
def data(tmp_path):
    """One domain in the layout of the real sets. Liang's column 10 gives the label away."""
    directory, extras = (
        tmp_path / "data" / name / "geometry" for name in ("al-cpl", "al-cpl-extras")
    )
    for path in (directory, extras):
        path.mkdir(parents=True)
    names = [f"Step {letter}" for letter in "abcdefg"]
    concepts = [{"name": name, "links": names[:i]} for i, name in enumerate(names)]
    (directory / "concepts.jsonl").write_text("\n".join(map(json.dumps, concepts)))
    pairs = [(a, b, int(a < b)) for b in names for a in reversed(names) if a != b]
    lines = [",".join(map(str, pair)) for pair in [("prerequisite", "concept", "label"), *pairs]]
    (directory / "prerequisites.csv").write_text("\n".join(lines))
    rows = "".join(f"{label} 0:{i} 10:{label}\n" for i, (_, _, label) in enumerate(pairs))
    (extras / "features.svmlight.gz").write_bytes(gzip.compress(rows.encode()))
    return tmp_path / "data"


@pytest.fixture
def study(data, tmp_path, tiny_encoder):
    pytest.importorskip("psutil")
    from benchmarks.studies.afs_mfs import Study

    return Study(data, tmp_path / "work", tiny_encoder)


def test_read_liang_features_follows_the_label_file(data, tmp_path):
    directory = data / "al-cpl" / "geometry"
    graph = build(directory, tmp_path / "g.h5")
    features = read_liang_features(
        graph, directory / "prerequisites.csv", data / "al-cpl-extras/geometry/features.svmlight.gz"
    )
    labels = graph.curriculum.prerequisites
    assert features(labels)[:, 10].tolist() == labels[:, 2].tolist()


@pytest.mark.parametrize(
    "model", [*CLASSIFIERS, "RefD, equal", "RefD, Liang's column", "neural baseline", "MFs"]
)
def test_study_solves_an_easy_domain_with_each_model(study, model):
    assert study.get_result(StudyCell("al-cpl", "geometry", model))["metrics"]["auc"] > 0.9


def test_study_caches_a_cell_and_marks_a_reduced_model(study, data):
    from benchmarks.studies.afs_mfs import format_table

    cell = StudyCell("al-cpl", "geometry", "AFs+MFs", expanded=True)
    assert study.get_result(cell, compute=False) is None
    result = study.get_result(cell)
    (data / "al-cpl" / "geometry" / "prerequisites.csv").unlink()
    assert study.get_result(cell, compute=False) == result
    missing = cell._replace(k=100)
    text = format_table(
        [StudyRow("ours", [cell, missing], (0.5, 0.7))], {cell: result, missing: None}
    )
    assert text.splitlines()[2:] == [
        "| ours (reduced to 6 features) | 1.000 ±0.000 | – | – |",
        "| *ours, published* | *0.500* | *0.700* | *0.600* |",
    ]


def test_plan_tables_omits_link_models_for_the_chinese_set():
    cells = [cell for rows in plan_tables().values() for row in rows for cell in row.cells]
    models = {cell.model for cell in cells if cell.data == "al-cpl-zh"}
    assert models == {"always yes", "neural baseline", "MFs", "AFs", "AFs+MFs"}
