"""A loaded model in a forked child, and pickled to a worker."""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import polars as pl
import pytest

import mooc_kg
from kg import sample
from kg.io.hdf5 import get_source_paths

QUERIES = {
    "nodes": lambda model: model.nodes("course"),
    "similar": lambda model: model.similar(k=3),
    "search": lambda model: model.search("rates of change", k=3),
    "recommend": lambda model: model.recommend(["algebra-1"], k=3),
    "path": lambda model: model.path("gradient descent"),
    "prerequisites": lambda model: model.prerequisites(),
}


def run_forked(function):
    """Return the repr of `function()` in a forked child, or its error, or "timeout"."""
    read_descriptor, write_descriptor = os.pipe()
    if not (pid := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            result = repr(function())
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
        with os.fdopen(write_descriptor, "w") as stream:
            stream.write(result)
        os._exit(0)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as stream:
        result = stream.read()
    return "timeout" if os.waitpid(pid, 0)[1] else result


def run_query_forked(model, name):
    return run_forked(lambda: QUERIES[name](model).rows())


@pytest.fixture(scope="module")
def queried_model(sample_files):
    model = mooc_kg.load(*sample_files)
    return model, {name: query(model).rows() for name, query in QUERIES.items()}


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
class TestFork:
    @pytest.mark.parametrize("name", QUERIES)
    def test_embeddings_repeats_the_parents_query_in_a_child(self, queried_model, name):
        model, expected = queried_model
        assert run_query_forked(model, name) == repr(expected[name])

    def test_search_encodes_new_text_in_a_child(self, queried_model):
        model, _ = queried_model
        actual = run_forked(lambda: model.search(["a new text", "and another"]).rows())
        assert actual == repr(model.search(["a new text", "and another"]).rows())

    def test_guard_query_lets_the_users_own_query_run(self, queried_model):
        frame = pl.DataFrame({"a": [1, 2]})
        assert run_forked(lambda: frame.select("a").rows()) == "[(1,), (2,)]"

    @pytest.mark.parametrize(
        "call",
        [
            lambda model, _: model.prerequisites(str(sample.FOLDER / "prerequisites.csv")),
            lambda model, _: model.path("limit", prerequisites=pl.DataFrame({"a": [1]})),
            lambda model, _: model.prerequisites(),
            lambda model, _: model.prerequisites(closure=True),
            lambda model, _: model.recommend(views=sample.FOLDER / "views.csv"),
            lambda model, output: model.report(output),
            lambda model, _: mooc_kg.pretrain(model.graph, encoder=model.table.settings["encoder"]),
            lambda *_: mooc_kg.build(sample.FOLDER),
        ],
    )
    def test_require_polars_pool_names_the_remedy(self, sample_files, tmp_path, call):
        model = mooc_kg.load(*sample_files)
        pl.DataFrame({"a": [2, 1]}).sort("a").write_csv()
        result = run_forked(lambda: call(model, tmp_path / "report.html"))
        assert result.startswith("RuntimeError")
        assert "spawn" in result

    def test_fork_handlers_keep_parallel_torch_operations_working(self):
        import torch

        from encoders.torch_state import limit_torch_threads

        with limit_torch_threads(2):
            assert torch.ones(2**20).sum().item() == 2**20
            assert run_forked(lambda: torch.ones(2**20).sum().item()) == "1048576.0"

    def test_similar_starts_no_thread_pool_that_breaks_a_fork(self, sample_files, queried_model):
        script = (
            "import json, sys, mooc_kg\n"
            "from tests.mooc_kg.test_workers import QUERIES, run_query_forked\n"
            "model = mooc_kg.load(*sys.argv[1:])\n"
            "for name in ('nodes', 'similar', 'search'): QUERIES[name](model)\n"
            "print(json.dumps(run_query_forked(model, 'path')))"
        )
        command = [sys.executable, "-c", script, *sample_files]
        output = subprocess.check_output(command, cwd=Path(__file__).parents[2])
        assert json.loads(output) == repr(queried_model[1]["path"])


def test_embeddings_gives_the_same_answers_after_pickling(queried_model):
    model, expected = queried_model
    copy = pickle.loads(pickle.dumps(model))  # noqa: S301
    assert {name: query(copy).rows() for name, query in QUERIES.items()} == expected


def test_embeddings_accepts_the_read_only_arrays_of_joblib(queried_model, tmp_path):
    model, expected = queried_model
    joblib.dump(model, tmp_path / "model")
    copy = joblib.load(tmp_path / "model", mmap_mode="r")
    assert isinstance(copy.table.vectors, np.memmap)
    assert {name: query(copy).rows() for name, query in QUERIES.items()} == expected


def test_embeddings_keeps_its_options_and_input_paths_after_pickling(sample_files):
    model = mooc_kg.load(sample_files[1], frames="pandas")
    copy = pickle.loads(pickle.dumps(model))  # noqa: S301
    assert copy.nodes().equals(model.nodes())
    assert get_source_paths(copy.table) == [sample_files[1]]
    with pytest.raises(mooc_kg.InputError, match="needs the graph"):
        copy.path("limit")
