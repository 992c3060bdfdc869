import runpy
from pathlib import Path

import pytest

from encoders.checkpoint import Checkpoint

ROOT = Path(__file__).parents[2]
ENGINE_SOURCES = sorted((ROOT / "encoders/engine").rglob("*.py"))


@pytest.fixture
def edit_source(monkeypatch):
    """Return a function that makes one source file read as if it had been edited."""
    read_bytes = Path.read_bytes

    def edit(edited_path):
        assert edited_path.is_file()
        monkeypatch.setattr(
            Path, "read_bytes", lambda path: read_bytes(path) + b"#" * (path == edited_path)
        )

    return edit


def get_kernel_cache_name():
    jit_kernel = runpy.run_path(str(ROOT / "encoders/engine/cpu/jit.py"))["jit_kernel"]
    return jit_kernel(lambda: 0).py_func.__qualname__


def test_jit_kernel_cache_name_depends_on_every_engine_source(edit_source):
    names = {get_kernel_cache_name(), get_kernel_cache_name()}
    for path in ENGINE_SOURCES:
        edit_source(path)
        names.add(get_kernel_cache_name())
    assert len(names) == 1 + len(ENGINE_SOURCES) > 20


@pytest.mark.parametrize(
    "source",
    [
        "encoders/engine/cpu/row_ops.py",
        "encoders/engine/torch/step.py",
        "encoders/moocrep/training.py",
        "encoders/links/training.py",
        "encoders/text/transformer.py",
        "encoders/torch_state.py",
        "kg/__init__.py",
        "kg/utils/arrays.py",
    ],
)
def test_checkpoint_path_depends_on_training_sources(monkeypatch, tmp_path, edit_source, source):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    original_path = Checkpoint("job").path
    assert Checkpoint("job").path == original_path
    edit_source(ROOT / source)
    assert Checkpoint("job").path != original_path
