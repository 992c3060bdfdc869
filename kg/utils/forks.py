"""Fork safety. A forked child inherits a library's thread pool, but not the pool's threads.

Importing this module registers the handlers. The pools of OpenMP and tokenizers are stopped or
disabled. That of polars cannot be, so work that needs it raises an error instead of deadlocking:
queries are intercepted, and a job that reads or writes frames calls `require_polars_pool` first.
"""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import FrameType
from typing import Any

_THREADS_DIRECTORY = Path("/proc/self/task")
_POLARS_THREAD_NAME = re.compile(r"polars-\d|async-executor")
_PROJECT_PACKAGES = ("kg", "encoders", "pipelines", "mooc_kg")
_OMP_PAUSE_SOFT = 1


class _PolarsPoolState:
    was_required: bool = False  # by this process; the evidence on systems without /proc
    was_running_at_fork: bool = False
    is_inherited: bool = False


_polars_pool = _PolarsPoolState()


def require_polars_pool(operation: str) -> None:
    """Raise RuntimeError if `operation`, which uses polars' thread pool, would deadlock."""
    if _polars_pool.is_inherited:
        raise RuntimeError(
            f"{operation} cannot run in this process: it was forked after polars had started its "
            "thread pool, and would deadlock. Start workers with "
            'multiprocessing.get_context("spawn") or "forkserver", or fork right after load().'
        )
    _polars_pool.was_required = True


def _find_calling_package(frame: FrameType | None) -> str | None:
    """Return the package of the innermost frame that is neither polars' nor this module's."""
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module != __name__ and (package := module.partition(".")[0]) != "polars":
            return package
        frame = frame.f_back
    return None


def _guard_query(collect: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a polars method to refuse mooc-kg's queries. The user's own run unchanged."""

    @wraps(collect)
    def guarded_collect(*arguments: Any, **options: Any) -> Any:
        if _find_calling_package(sys._getframe(1)) in _PROJECT_PACKAGES:
            require_polars_pool("This mooc-kg call")
        return collect(*arguments, **options)

    return guarded_collect


def _is_polars_pool_running() -> bool:
    if not _THREADS_DIRECTORY.is_dir():
        return _polars_pool.was_required
    for thread_directory in _THREADS_DIRECTORY.iterdir():
        with suppress(OSError):  # the thread has exited
            if _POLARS_THREAD_NAME.match((thread_directory / "comm").read_text(errors="replace")):
                return True
    return False


def _stop_openmp_threads() -> None:
    """Stop GNU OpenMP's pool, which restarts on demand. Other runtimes handle forks themselves."""
    from threadpoolctl import ThreadpoolController

    for runtime in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if pause := getattr(runtime.dynlib, "omp_pause_resource_all", None):
            pause(_OMP_PAUSE_SOFT)


def _prepare_fork() -> None:
    _polars_pool.was_running_at_fork = "polars" in sys.modules and _is_polars_pool_running()
    if "torch" in sys.modules or "sklearn" in sys.modules:
        _stop_openmp_threads()


def _initialize_child() -> None:
    if _polars_pool.was_running_at_fork and not _polars_pool.is_inherited:
        _polars_pool.is_inherited = True
        lazy_frame = sys.modules["polars"].LazyFrame
        for name in {"collect", "_collect_eager"} & vars(lazy_frame).keys():
            setattr(lazy_frame, name, _guard_query(getattr(lazy_frame, name)))
    if "tokenizers" in sys.modules:
        os.environ["TOKENIZERS_PARALLELISM"] = "false"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_fork, after_in_child=_initialize_child)
