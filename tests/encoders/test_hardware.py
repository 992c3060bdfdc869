"""Device selection. No job runs, so torch's detection of a GPU is mocked."""

import numpy as np
import pytest
import torch

from encoders.engine.trainer import select_training_device
from encoders.hardware import select_engine_device, select_torch_device
from encoders.links.config import build_default_config
from kg.errors import InputError
from tests.devices import assert_reproduced

NODE_COUNT, EDGE_COUNT = 14_541, 272_115  # FB15k-237


@pytest.mark.parametrize(
    ("name", "variable", "dim", "thread_count", "world_size", "expected"),
    [
        ("auto", "", 128, 16, 1, "cpu"),
        ("auto", "", 128, 2, 1, "cuda:0"),
        ("auto", "", 1024, 16, 1, "cuda:0"),
        ("auto", "", 128, 16, 2, "cuda:0"),
        ("cuda", "", 128, 16, 1, "cuda:0"),
        ("auto", "cuda", 128, 16, 1, "cuda:0"),
    ],
)
def test_select_training_device_prefers_the_cpu_for_small_jobs(
    monkeypatch, name, variable, dim, thread_count, world_size, expected
):
    monkeypatch.setenv("KG_DEVICE", variable)
    monkeypatch.setattr("encoders.engine.trainer.select_engine_device", lambda _: "cuda:0")
    monkeypatch.setattr("encoders.engine.trainer.get_thread_count", lambda: thread_count)
    monkeypatch.setattr("encoders.distributed.get_world_size", lambda: world_size)
    config = build_default_config("complex", NODE_COUNT, EDGE_COUNT, dim, None)
    assert select_training_device(name, config.build_trainer_config(), EDGE_COUNT, dim) == expected


@pytest.mark.parametrize("select_device", [select_engine_device, select_torch_device])
def test_kg_device_replaces_only_auto(monkeypatch, select_device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("KG_DEVICE", "cpu:0")
    assert (select_device("auto"), select_device("cpu")) == ("cpu:0", "cpu")
    monkeypatch.setenv("KG_DEVICE", "gpu")
    with pytest.raises(InputError, match=r"'gpu'.*KG_DEVICE"):
        select_device("auto")


@pytest.mark.parametrize(("device", "accepted", "rejected"), [("", 0, 1e-9), ("cuda", 0.01, 0.03)])
def test_assert_reproduced_has_a_tolerance_only_on_a_gpu(monkeypatch, device, accepted, rejected):
    monkeypatch.setenv("KG_DEVICE", device)
    assert_reproduced(np.ones(4) + accepted, np.ones(4))
    for error in (rejected, np.nan):
        with pytest.raises(AssertionError):
            assert_reproduced(np.ones(4) + error, np.ones(4))
