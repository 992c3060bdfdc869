"""The history, limits, remaining time, callback and TensorBoard log of a link model."""

from dataclasses import replace
from math import log

import numpy as np
import pytest

from encoders.engine.trainer import Trainer
from encoders.links import monitoring
from encoders.links.monitoring import TrainingMonitor
from encoders.links.monitoring_config import MonitoringConfig
from kg.errors import InputError
from kg.graph_file import load_graph
from kg.table import load_table
from pipelines.cli.formatting import ProgressBars
from pipelines.evaluate.links import evaluate_links
from pipelines.pretrain import pretrain, recorded_options
from tests.groups import write_groups

OPTIONS = {"method": "complex", "dim": 16, "negatives": 16, "text": False, "device": "cpu"}
OPTIONS |= {"rerank": False}


@pytest.fixture(scope="module")
def graph_path(tmp_path_factory):
    return write_groups(tmp_path_factory.mktemp("groups"))


@pytest.fixture(scope="module")
def graph(graph_path):
    return load_graph(graph_path)


class FakeClock:
    def __init__(self):
        self.seconds = 0.0

    def __call__(self):
        return self.seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(monitoring, "monotonic", fake_clock := FakeClock())
    return fake_clock


class StatusRecorder:
    def __init__(self):
        self.statuses = []
        self.set_status = self.statuses.append

    def __call__(self, step, done, total):
        pass


def test_history_is_saved_and_logged_for_tensorboard(graph_path, tmp_path, kg):
    loader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    kg(
        *("pretrain", graph_path, "-o", tmp_path / "t.h5", "--dim", 16, "--no-text", "--no-rerank"),
        *("--epochs", 5, "--validate-every", 2, "--tensorboard", tmp_path / "run"),
    )
    history = load_table(tmp_path / "t.h5").history
    assert [record.epoch for record in history] == list(range(1, len(history) + 1))
    assert [record.epoch for record in history if not record.is_fine_tuning] == [1, 2, 3, 4, 5]
    assert history[-1].is_fine_tuning
    assert history[4].loss < history[0].loss
    events = loader.EventAccumulator(str(tmp_path / "run")).Reload()
    losses = events.Scalars("loss/training") + events.Scalars("loss/fine_tuning")
    assert [event.value for event in losses] == pytest.approx([record.loss for record in history])
    assert {event.step: event.value for event in events.Scalars("mrr/valid")} == pytest.approx(
        {epoch: history[epoch - 1].valid_mrr for epoch in (2, 4, 5)}
    )


def test_loss_of_an_untrained_model_is_that_of_a_uniform_softmax(graph):
    table = pretrain(graph, **OPTIONS, epochs=1, learning_rate=0, edges="train")
    assert table.history[0].loss == pytest.approx(log(240), rel=0.05)


def test_validation_with_epochs_runs_on_request_and_changes_no_vector(graph, monkeypatch):
    monkeypatch.setattr("encoders.engine.trainer.get_thread_count", lambda: 1)
    plain = pretrain(graph, **OPTIONS, epochs=3, edges="train")
    validated = pretrain(graph, **OPTIONS, epochs=3, edges="train", validate_every=1)
    assert [record.valid_mrr for record in plain.history] == [None] * 3
    np.testing.assert_array_equal(plain.vectors, validated.vectors)
    expected = evaluate_links(graph, validated, split="valid", device="cpu")[0].metrics["mrr"]
    assert validated.history[-1].valid_mrr == pytest.approx(expected)
    with pytest.raises(InputError, match="validate_every needs held-out validation edges"):
        pretrain(graph, **OPTIONS, edges="all", validate_every=1)


def test_max_epochs_limits_early_stopping_and_is_repeated(graph):
    table = pretrain(graph, **OPTIONS, max_epochs=2, edges="train")
    assert len(table.history) == 2
    assert table.settings["valid_mrr"] == max(record.valid_mrr for record in table.history)
    assert recorded_options(table)["max_epochs"] == 2
    assert "max_epochs" not in recorded_options(
        replace(table, settings={"max_epochs": 2, "given": []})
    )


def test_callback_stops_training_but_not_fine_tuning(graph):
    records = []
    table = pretrain(
        graph,
        **OPTIONS,
        epochs=50,
        callback=lambda record: records.append(record) or len(records) > 9,
    )
    assert tuple(records) == table.history
    assert table.settings["epochs"] == 10
    assert sum(record.is_fine_tuning for record in records) == 4  # 2 on the splits, 10 / 5 on all


def test_max_seconds_stops_before_the_limit(graph, clock, monkeypatch):
    def plan_rounds_in_one_second(trainer, min_rounds):
        clock.seconds += 1
        return [trainer.sample_chunks()]

    monkeypatch.setattr(Trainer, "plan_rounds", plan_rounds_in_one_second)
    table = pretrain(graph, **OPTIONS, epochs=100, max_seconds=14.2)
    assert table.settings["epochs"] == 10  # an 11th would end at 11 s, and need 4 s more
    assert clock.seconds == 14


def test_max_seconds_of_zero_trains_one_validated_epoch_without_tuning(graph):
    table = pretrain(graph, **OPTIONS, max_seconds=0, edges="train")
    default = pretrain(graph, **OPTIONS, epochs=0)
    assert [record.valid_mrr for record in table.history] == [table.settings["valid_mrr"]]
    assert table.settings["regularisation"] == default.settings["regularisation"]


@pytest.mark.parametrize(
    ("max_seconds", "has_fine_tuning", "bounds", "expected"),
    [
        (None, False, (10, 10), "00:16"),
        (None, False, (5, 102), "00:06 to 03:20"),
        (None, True, (10, 10), "00:22"),
        (71, False, (5, 102), "00:06 to 01:00"),
    ],
)
def test_time_left_ignores_compilation_and_respects_the_limits(
    clock, max_seconds, has_fine_tuning, bounds, expected
):
    progress = StatusRecorder()
    monitor = TrainingMonitor(MonitoringConfig(max_seconds), None, progress, [], has_fine_tuning)
    clock.seconds = 9
    monitor.record_epoch(1, 3.0, 0.25, bounds)
    clock.seconds = 11
    monitor.record_epoch(2, 2.0, None, bounds)
    assert progress.statuses[-1]() == f"epoch 2, loss 2.000, valid MRR 0.250, {expected} left"


def test_progress_line_counts_down_within_an_epoch(clock, capsys):
    progress = ProgressBars()
    monitor = TrainingMonitor(progress=progress)
    progress("Training", 0, 3)
    clock.seconds = 100
    monitor.record_epoch(1, 3.0, None, (3, 3))
    clock.seconds = 130
    progress("Training", 1, 3)
    progress.close()
    assert capsys.readouterr().err.strip().endswith("epoch 1, loss 3.000, 02:50 left")


def test_other_methods_warn_about_a_callback(graph, tmp_path):
    with pytest.warns(UserWarning, match="has no use for (callback|tensorboard)"):
        pretrain(graph, method="random", callback=print, tensorboard=tmp_path / "run")
    assert not (tmp_path / "run").exists()
