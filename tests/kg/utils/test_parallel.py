import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from kg.utils.arrays import map_in_blocks
from kg.utils.parallel import limit_blas_threads, map_in_threads


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_map_in_threads_runs_concurrently_and_preserves_order():
    barrier = Barrier(2, timeout=10)

    def compute_square(number):
        barrier.wait()
        time.sleep(0.01 * (number % 2 == 0))
        return number**2

    assert list(map_in_threads(compute_square, range(6), thread_count=2)) == [0, 1, 4, 9, 16, 25]


def test_map_in_threads_propagates_an_error_and_cancels_later_items():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda number: started.append(number) or 1 / number, range(100), 2))
    assert len(started) <= 5


@pytest.fixture
def default_thread_counts():
    if (thread_counts := get_blas_thread_counts()) <= {1}:
        pytest.skip("BLAS has one thread anyway")
    return thread_counts


def test_limit_blas_threads_restores_limits_after_overlapping_blocks(default_thread_counts):
    first, second = limit_blas_threads(), limit_blas_threads()
    with ThreadPoolExecutor(1) as executor:
        first.__enter__()
        executor.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        executor.submit(second.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == default_thread_counts


def test_limit_blas_threads_works_on_alternating_threads(default_thread_counts):
    def count_in_workers():
        return list(map_in_threads(lambda _: get_blas_thread_counts(), range(2), thread_count=2))

    def count_under_limit():
        with limit_blas_threads():
            return get_blas_thread_counts()

    with ThreadPoolExecutor(1) as executor:
        for _ in range(2):
            assert count_under_limit() == executor.submit(count_under_limit).result() == {1}
            assert count_in_workers() == executor.submit(count_in_workers).result() == [{1}, {1}]
            assert get_blas_thread_counts() == default_thread_counts


@pytest.mark.parametrize("count", [0, 3, 10])
def test_map_in_blocks_returns_a_value_for_each_row(count):
    assert map_in_blocks(np.negative, np.arange(count), 3).tolist() == [-n for n in range(count)]
