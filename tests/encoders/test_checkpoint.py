import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from encoders.checkpoint import Checkpoint
from kg.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:resuming")


@pytest.fixture(autouse=True)
def save_at_every_step(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("KG_CHECKPOINT_SECONDS", "0")


def save_checkpoint(*key_parts, value=1):
    checkpoint = Checkpoint(*key_parts)
    checkpoint.save_if_due("stage", lambda: {"rows": np.full((5, 2), value, "f"), "value": value})
    return checkpoint


def test_load_state_returns_the_state_once_and_only_for_its_stage():
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    first = Checkpoint("job")
    first.metadata["score"] = 0.1 + 0.2
    first.save_if_due("a", lambda: {"parts": [grid[:, 1], np.array(7), grid[:0]], "big": 2**100})
    with pytest.warns(UserWarning, match="resuming"):
        second = Checkpoint("job")
    assert second.metadata == {"score": 0.1 + 0.2}
    assert second.load_state("b") is None
    state = second.load_state("a")
    assert [part.tolist() for part in state["parts"]] == [[1, 5, 9], 7, []]
    assert state["big"] == 2**100
    assert second.load_state("a") is None


def test_checkpoint_ignores_the_file_of_another_key():
    vectors = np.zeros(2000)
    other_checkpoint = save_checkpoint("job", vectors)
    vectors[1000] = 1  # which numpy's repr leaves out
    checkpoint = Checkpoint("job", vectors)
    assert checkpoint.load_state("stage") is None
    shutil.copy(other_checkpoint.path, checkpoint.path)
    assert Checkpoint("job", vectors).load_state("stage") is None


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 8))
def test_checkpoint_ignores_a_corrupt_file(fraction, bit):
    path = save_checkpoint("job").path
    content = bytearray(path.read_bytes())
    offset = int(fraction * len(content))
    if bit < 8:
        content[offset] ^= 1 << bit
    path.write_bytes(content if bit < 8 else content[:offset])
    assert Checkpoint("job").load_state("stage") is None


@pytest.mark.parametrize("fault", ["no space", "a failed write"])
def test_save_if_due_keeps_the_previous_file_when_the_disk_is_full(monkeypatch, fault):
    def fail_write(arrays, path, header):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    path = save_checkpoint("job", value=1).path
    if fault == "no space":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=79))
    else:
        monkeypatch.setattr("encoders.checkpoint.save_file", fail_write)
    with pytest.warns(UserWarning, match="no checkpoint could be saved"):
        save_checkpoint("job", value=2)
    assert Checkpoint("job").load_state("stage")["value"] == 1
    assert list(path.parent.iterdir()) == [path]


def test_checkpoint_is_atomic_under_concurrent_identical_runs():
    def run_job(value):
        save_checkpoint("job", value=value)
        checkpoint = Checkpoint("job")
        if value % 4 == 0:
            checkpoint.remove()
        return checkpoint.load_state("stage")

    with ThreadPoolExecutor(4) as executor:
        states = list(filter(None, executor.map(run_job, range(40))))
    assert states
    assert all((state["rows"] == state["value"]).all() for state in states)


def test_checkpoint_deletes_only_expired_files_of_other_keys():
    old, resumed, recent = (save_checkpoint(name).path for name in ("old", "resumed", "recent"))
    for path in (old, resumed):
        os.utime(path, (0, time.time() - 15 * 24 * 3600))
    Checkpoint("resumed")
    assert set(old.parent.iterdir()) == {resumed, recent}


def test_save_if_due_waits_30_seconds_and_longer_after_a_slow_save(monkeypatch):
    monkeypatch.delenv("KG_CHECKPOINT_SECONDS")
    clock, saves = SimpleNamespace(monotonic=lambda: now), []
    monkeypatch.setattr("encoders.checkpoint.time", clock)

    def get_state_slowly():
        nonlocal now
        saves.append(now)
        now += 2
        return {}

    now = 0
    checkpoint = Checkpoint("job")
    while now < 150:
        now += 1
        checkpoint.save_if_due("stage", get_state_slowly)
    assert saves == [30, 112]


def test_save_if_due_delays_the_first_save_of_a_large_state(monkeypatch):
    monkeypatch.delenv("KG_CHECKPOINT_SECONDS")
    monkeypatch.setattr("encoders.checkpoint.time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr("encoders.checkpoint._ESTIMATED_BYTES_PER_SECOND", 40)
    now = 0
    checkpoint = Checkpoint("job")
    while not checkpoint.path.exists():
        now += 1
        checkpoint.save_if_due("stage", lambda: {"rows": np.zeros(10)})
    assert now == 80  # 2 seconds are 2.5% of these


@pytest.mark.parametrize("text", ["soon", "-1", "nan"])
def test_checkpoint_rejects_an_invalid_interval(monkeypatch, text):
    monkeypatch.setenv("KG_CHECKPOINT_SECONDS", text)
    with pytest.raises(InputError, match="KG_CHECKPOINT_SECONDS"):
        Checkpoint("job")
