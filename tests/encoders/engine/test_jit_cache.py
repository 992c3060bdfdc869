import errno
import re
import runpy

import numba
import numpy as np
import pytest
from numba.core import caching

from encoders.engine.cpu.jit_cache import compile_cached
from encoders.engine.cpu.losses import compute_softmax_loss


@pytest.fixture
def compile_function(tmp_path, monkeypatch):
    """Compile a function whose install and home cannot hold a cache, even for root."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "module.py").write_text("def add_one(value):\n    return value + 1\n")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("HOME", str(tmp_path / "__pycache__"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: compile_cached(
        runpy.run_path(str(tmp_path / "module.py"), None, "os")["add_one"]
    )


def test_compile_cached_falls_back_to_kg_cache_dir(compile_function, tmp_path):
    first, second = compile_function(), compile_function()
    assert first(1) == second(1) == 2
    assert second.stats.cache_hits.total() == 1
    assert second.stats.cache_path.startswith(str(tmp_path / "cache" / "kernels"))


def test_compile_cached_works_without_a_writable_directory(compile_function, tmp_path):
    (tmp_path / "cache").touch()
    function = compile_function()
    assert (function(1), function.stats.cache_path) == (2, None)


def test_compile_cached_loads_no_stale_code_after_a_full_disk(
    compile_function, tmp_path, monkeypatch
):
    def raise_no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert compile_function()(1) == 2
    (tmp_path / "module.py").write_text("def add_one(value):\n    return value + 10\n")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", raise_no_space)
    assert [compile_function()(1) for _ in range(2)] == [11, 11]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_compile_cached_replaces_a_truncated_cache_file(compile_function, tmp_path, suffix):
    compile_function()(1)
    [path] = (tmp_path / "cache").rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:30])
    second, third = compile_function(), compile_function()
    assert second(1) == third(1) == 2
    assert third.stats.cache_hits.total() == 1


def test_compile_cached_links_helpers_privately(compile_function, tmp_path):
    # A fresh kernel would bind a weak symbol to other machine code than a cached kernel does.
    (tmp_path / "module.py").write_text(
        "from encoders.engine.cpu.losses import compute_softmax_loss\n"
        "def add_one(scores, temporaries, size):\n"
        "    return compute_softmax_loss(scores, size, size, temporaries) + 1\n"
    )
    function = compile_function()
    scores, temporaries = np.zeros((2, 2, 1), np.float32)
    assert function(scores, temporaries, 1) == pytest.approx(np.log(2) + 1)
    [llvm_ir] = function.inspect_llvm().values()
    assert re.findall(rf"define (\w+) .*{compute_softmax_loss.__name__}", llvm_ir) == ["internal"]
