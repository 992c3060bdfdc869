"""Thread counts, BLAS thread limits and an ordered parallel map."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Lock

from threadpoolctl import ThreadpoolController

_MAX_MEMORY_BOUND_THREADS = 4
_lock = Lock()
# One entry for each active `limit_blas_threads` block. Only the first restores the limits.
_restore_callbacks: list[Callable[[], None] | None] = []

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from another thread
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def get_core_count(shared_by: int = 1) -> int:
    """Return the usable cores divided by `shared_by` processes, capped by ``OMP_NUM_THREADS``."""
    core_count = max(1, (os.process_cpu_count() or 1) // shared_by)
    requested = os.environ.get("OMP_NUM_THREADS", "")
    return (
        min(core_count, int(requested)) if requested.isdecimal() and int(requested) else core_count
    )


def get_memory_bound_thread_count() -> int:
    """Return the thread count for tasks of about 100 MB each, capped to bound peak memory."""
    return min(get_core_count(), _MAX_MEMORY_BOUND_THREADS)


@contextmanager
def limit_blas_threads() -> Iterator[ThreadpoolController]:
    """Limit BLAS to one thread. A multi-threaded product stalls when one of its cores is busy.

    The limit is process-wide, so it lasts until the last such block on any thread exits.
    """
    blas = ThreadpoolController().select(user_api="blas")
    # threadpoolctl ignores other threads until the one that set a limit ends a `with` block.
    ownership_scope = blas.select(user_api=[]).limit()
    with _lock, ownership_scope:
        _restore_callbacks.append(
            None if _restore_callbacks else blas.limit(limits=1).restore_original_limits
        )
    try:
        yield blas
    finally:
        with _lock, ownership_scope:
            if restore_limits := _restore_callbacks.pop():
                restore_limits()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    thread_count: int | None = None,
    prefetch_count: int = 2,
) -> Iterator[Result]:
    """Yield `function(item)` in order, with at most `prefetch_count` pending items per thread.

    This is faster than `map` only if `function` releases the GIL.
    """
    items = list(items)
    thread_count = min(thread_count or get_core_count(), len(items))
    if thread_count < 2:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with (
        limit_blas_threads() as blas,
        # MKL, and OpenBLAS on OpenMP, keep a limit for each thread.
        ThreadPoolExecutor(thread_count, initializer=partial(blas.limit, limits=1)) as pool,
    ):
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > prefetch_count * thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
