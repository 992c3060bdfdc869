"""On one thread, the seed determines the table, even if the run is interrupted and resumed."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from encoders.checkpoint import Checkpoint
from encoders.links.config import LINK_MODELS
from encoders.registry import METHODS
from encoders.torch_state import limit_torch_threads
from kg.table import load_table
from pipelines.pretrain import pretrain
from tests.devices import assert_reproduced, assert_settings_reproduced
from tests.groups import write_groups

REQUIRED_MODULES = {"gnn": "torch_geometric"}


class KilledError(Exception):
    pass


@pytest.fixture(autouse=True)
def list_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("KG_CHECKPOINT_SECONDS", "0")
    with limit_torch_threads(1):
        yield lambda: list(tmp_path.glob("checkpoints/*"))


@pytest.fixture(scope="module")
def grouped_graph(tmp_path_factory):
    return write_groups(tmp_path_factory.mktemp("groups"))


def assert_tables_equal(table, other):
    for attribute in ("vectors", "relation_vectors", "biases"):
        assert_reproduced(getattr(table, attribute), getattr(other, attribute))
    assert_settings_reproduced(table.settings, other.settings)
    assert_reproduced(*(np.array([record.loss for record in t.history]) for t in (table, other)))


def assert_resumes(monkeypatch, list_checkpoints, graph, **options):
    """Stop after a tenth of the steps, after half, and after the last."""
    step_count, stop_steps, save_if_due = 0, [], Checkpoint.save_if_due

    def save_and_stop(*arguments):
        nonlocal step_count
        step_count += 1
        if step_count in stop_steps:
            save_if_due(*arguments)
            raise KilledError

    monkeypatch.setattr(Checkpoint, "save_if_due", save_and_stop)
    uninterrupted = pretrain(graph, **options)
    total, step_count, stop_steps = (
        step_count,
        0,
        [step_count // 10 + 1, step_count // 2 + 1, step_count],
    )
    with pytest.warns(UserWarning, match="resuming"):
        for _ in stop_steps:
            with pytest.raises(KilledError):
                pretrain(graph, **options)
        resumed = pretrain(graph, **options)
    assert step_count == total  # no step ran twice
    assert_tables_equal(resumed, uninterrupted)
    assert list_checkpoints() == []
    return uninterrupted


@pytest.mark.parametrize("method", LINK_MODELS)
def test_pretrain_resumes_a_link_model_within_an_epoch(
    monkeypatch, list_checkpoints, grouped_graph, method
):
    monkeypatch.setattr("encoders.engine.trainer._MULTIPLY_ADDS_PER_ROUND", 5e6)
    options = {"method": method, "text": False, "dim": 8, "negatives": 8, "epochs": 3}
    assert_resumes(monkeypatch, list_checkpoints, grouped_graph, **options)


@pytest.mark.parametrize("options", [{}, {"regularisation": 0.01}])
def test_pretrain_resumes_tuning_and_early_stopping(
    monkeypatch, list_checkpoints, grouped_graph, options
):
    table = assert_resumes(
        monkeypatch, list_checkpoints, grouped_graph, text=False, dim=8, negatives=8, **options
    )
    assert table.settings["epochs"] < table.settings["max_epochs"]


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 2},
        {"epochs": 1, "device": "cpu:0"},
        {"epochs": 4, "method": "gnn"},
        {"epochs": 2, "end_to_end": True},
    ],
    ids=["moocrep", "in torch", "gnn", "end to end"],
)
def test_pretrain_resumes_moocrep(
    monkeypatch, list_checkpoints, sample_files, tiny_encoder, options
):
    pytest.importorskip(REQUIRED_MODULES.get(options.get("method"), "torch"))
    monkeypatch.setattr("encoders.moocrep.training._LECTURES_PER_STEP", 10)
    assert_resumes(monkeypatch, list_checkpoints, sample_files[0], encoder=tiny_encoder, **options)


def test_pretrain_keeps_the_checkpoint_until_the_table_is_written(
    monkeypatch, list_checkpoints, grouped_graph, tmp_path
):
    def raise_no_space(*_):
        raise OSError(28, "No space left on device")

    options = {"text": False, "dim": 8, "epochs": 1}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("pipelines.pretrain.save_table", raise_no_space)
        pretrain(grouped_graph, tmp_path / "t.h5", **options)
    (remaining_path,) = list_checkpoints()
    for other in ({"seed": 1}, {"edges": "all"}, {"learning_rate": 0.1}, {"method": "distmult"}):
        pretrain(grouped_graph, **options | other)
        assert list_checkpoints() == [remaining_path]
    with pytest.warns(UserWarning, match="resuming"):
        pretrain(grouped_graph, tmp_path / "t.h5", **options)
    assert list_checkpoints() == []


def test_pretrain_command_resumes_after_sigkill_without_importing_torch(
    monkeypatch, list_checkpoints, grouped_graph, tmp_path
):
    monkeypatch.setenv("KG_CHECKPOINT_SECONDS", "0.02")
    script = "import sys; sys.modules['torch'] = None; from pipelines.cli import main; main()"
    options = ["--no-text", "--dim", "8", "--epochs", "200", "--device", "cpu"]
    command = [
        sys.executable,
        "-c",
        script,
        "pretrain",
        grouped_graph,
        "-o",
        tmp_path / "t.h5",
        *options,
    ]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as first:
        while first.poll() is None and not list(tmp_path.glob("checkpoints/*.safetensors")):
            time.sleep(0.005)
        first.kill()
    assert not (tmp_path / "t.h5").exists()
    second = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "resuming" in second.stderr
    assert list_checkpoints() == []
    assert_tables_equal(
        load_table(tmp_path / "t.h5"),
        pretrain(grouped_graph, text=False, dim=8, epochs=200, device="cpu"),
    )


@pytest.mark.filterwarnings("ignore:the method .* has no use")
@pytest.mark.parametrize("method", [method for method in METHODS if method != "pbg"])
def test_pretrain_is_deterministic_for_a_seed(
    monkeypatch, tmp_path, sample_files, tiny_encoder, method
):
    pytest.importorskip(REQUIRED_MODULES.get(method, "torch"))
    monkeypatch.setenv("KG_CHECKPOINT_SECONDS", "inf")
    options = {"method": method, "encoder": tiny_encoder, "dim": 8, "epochs": 2}
    first, repeated, other = (pretrain(sample_files[0], seed=seed, **options) for seed in (1, 1, 2))
    assert_tables_equal(
        first, repeated
    )  # the first with an empty text cache, the second with a full one
    assert method == "bert" or not np.array_equal(first.vectors, other.vectors)
