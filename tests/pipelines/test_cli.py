import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kg.table import load_table
from pipelines.build import build
from pipelines.info import summarize_file

ROOT = Path(__file__).parents[2]


def test_demo_prints_results_and_keeps_an_edited_catalogue(kg, tiny_encoder, tmp_path):
    (tmp_path / "catalogue").mkdir()
    (tmp_path / "catalogue" / "lectures.csv").write_text("my edits")
    output = kg("demo", "-o", tmp_path, "--encoder", tiny_encoder)
    for expected in (
        "model-labelled",
        "generated",
        "Closest to",
        "gradient: your label",
        "Walking downhill",
        "What to watch after",
        "complexity level",
        "always yes",
        "Markov",
        (tmp_path / "report.html").as_uri(),
        "kg build",
    ):
        assert expected in output
    assert summarize_file(tmp_path / "table.h5")["nodes"] == {
        "concept": 40,
        "lecture": 37,
        "course": 4,
    }
    assert (tmp_path / "catalogue" / "lectures.csv").read_text() == "my edits"


def test_info_reports_counts_and_build_reports_warnings(kg, write_source, tmp_path):
    source = write_source(
        lectures_csv="id,course,module,title\na,c,m,Limits\nb,c,m,Welcome\n",
        concepts_csv="name\nlimit\nslope\n",
    )
    output = kg("build", source, "-o", tmp_path / "graph.h5")
    assert "1 lecture with no concept: 'b'" in output
    assert "1 concept that no lecture mentions: 'slope'" in output
    summary = json.loads(kg("info", tmp_path / "graph.h5", "--json"))
    assert summary["nodes"] == {"concept": 2, "lecture": 2, "course": 1}
    assert (summary["edges"]["lecture-concept"], summary["modules"]) == (1, 1)


def test_help_and_info_import_no_heavy_library(sample_files):
    for arguments in (["--help"], ["info", sample_files[0]], ["info", sample_files[1]]):
        command = [sys.executable, "-X", "importtime", "-c", "import pipelines.cli as c; c.main()"]
        process = subprocess.run(
            [*command, *arguments], capture_output=True, text=True, cwd=ROOT, check=True
        )
        assert not any(name in process.stderr for name in ("torch", "numba", "polars", "scipy"))


def test_pretrain_runs_as_a_script(sample_files, tmp_path):
    arguments = [sample_files[0], "-o", "table.h5", "--no-text", "--dim", "6", "--epochs", "1"]
    subprocess.run(
        [sys.executable, ROOT / "pipelines" / "pretrain.py", *arguments], cwd=tmp_path, check=True
    )
    assert load_table(tmp_path / "table.h5").vectors.shape == (81, 6)


@pytest.mark.parametrize(
    "source",
    [
        {"concepts_csv": "name\nlimit\n"},
        {"lectures_csv": "id,course,title\na,c,Limits\nb,c,Slopes\n"},
        {
            "concepts_csv": "name\nlimit\nslope\n",
            "courses_csv": "id,title\nc,Calculus\n",
            "tags_csv": "course,concept\nc,limit\n",
        },
    ],
)
def test_pretrain_accepts_a_partial_catalogue(kg, write_source, tiny_encoder, tmp_path, source):
    graph = build(write_source(**source), tmp_path / "graph.h5")
    kg("pretrain", tmp_path / "graph.h5", "-o", tmp_path / "table.h5", "--encoder", tiny_encoder)
    assert np.linalg.norm(load_table(tmp_path / "table.h5", graph).vectors, axis=1).min() > 0.25


def test_evaluate_prerequisites_counts_skipped_labels(kg, sample_files, tmp_path):
    from kg import sample

    labels = tmp_path / "labels.csv"
    labels.write_text((sample.FOLDER / "prerequisites.csv").read_text() + "limit,topos,1\n")
    results = json.loads(
        kg("evaluate", "prerequisites", *sample_files, "--labels", labels, "--json")
    )
    by_name = {result["name"]: result for result in results}
    assert [result["baseline"] for result in results] == [False, True, True]
    assert results[0]["protocol"]["skipped_labels"] == 1
    assert by_name["always yes"]["metrics"]["f1"] == pytest.approx(0.5, abs=0.001)
    assert results[0]["metrics"]["f1"] > 0.65


def test_evaluate_recommend_ranks_the_table_above_popularity(kg, sample_files):
    results = json.loads(kg("evaluate", "recommend", *sample_files, "--repeats", 2, "--json"))
    mrr = {result["name"]: result["metrics"]["mrr"] for result in results}
    assert mrr[str(sample_files[1])] > 0.6 > 0.3 > mrr["popularity"]


def test_main_rejects_invalid_input_with_one_message(kg, sample_files, write_source, tmp_path):
    graph, table = sample_files
    other, output = tmp_path / "other.h5", tmp_path / "table.h5"
    build(write_source(concepts_csv="name\nlimit\n"), other)
    assert "another graph" in kg("evaluate", "recommend", other, table, status=2)
    assert "is also an input" in kg("pretrain", graph, "-o", graph, status=2)
    assert "no method 'x'" in kg("pretrain", graph, "-o", output, "--method", "x", status=2)
    assert "--dim is 0" in kg("pretrain", graph, "-o", output, "--dim", 0, status=2)
    offline = kg("pretrain", graph, "-o", output, "--encoder", "absent/model", status=2)
    assert "encoder option to the directory" in offline
    assert offline.count("\n") == 1
    assert "NaN" in kg(
        "pretrain", graph, "-o", output, "--no-text", "--learning-rate", "inf", status=1
    )
    assert not output.exists()


def test_build_counts_openstax_nodes_and_modules(real_data):
    graph = build(real_data / "openstax")
    assert (graph.count_nodes("course"), graph.count_nodes("lecture")) == (16, 1558)
    assert len(graph.curriculum.module_titles) == 220
