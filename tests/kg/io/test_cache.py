import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from kg.io.cache import ArrayCache

# Stores ten arrays in each transaction, and prints its progress.
WRITER_SCRIPT = """
import itertools, sys
import numpy as np
from kg.io.cache import ArrayCache

for start in itertools.count(int(sys.argv[1]), 10):
    ArrayCache("test", "").put({str(n): np.full(8, n, "f") for n in range(start, start + 10)})
    print(start + 10, flush=True)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    return ArrayCache("test", "")


def create_vectors(numbers):
    return {str(number): np.full(8, number, np.float32) for number in numbers}


def test_array_cache_returns_many_vectors(cache):
    cache.put(expected := create_vectors(range(2000)))
    np.testing.assert_equal(cache.get([*expected, "absent"]), expected)


def test_array_cache_preserves_dtype_and_shape(cache):
    arrays = {
        "large ids": np.array([[2**40 + 1, -1], [0, 7]]).T,
        "empty": np.zeros((0, 3), np.int32),
        "mask": np.array([True, False]),
        "scalar": np.array(0.1),
    }
    cache.put(arrays)
    for key, expected in arrays.items():
        np.testing.assert_array_equal(cache.get([key])[key], expected, strict=True)


def test_array_cache_ignores_an_entry_with_a_corrupt_layout(cache):
    cache.put(create_vectors([1]))
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute("UPDATE vectors SET layout = ?", [b"<i4 8"])
    assert cache.get(["1"]) == {}


def test_array_cache_ignores_an_entry_under_another_key(cache):
    cache.put(create_vectors([1, 2]))
    with closing(sqlite3.connect(cache.path)) as database, database:
        first_row_query = "SELECT vector, checksum FROM vectors WHERE rowid = 1"
        database.execute(f"UPDATE vectors SET (vector, checksum) = ({first_row_query})")
    assert list(cache.get(["1", "2"])) == ["1"]


def test_array_cache_detects_corruption_and_recovers(cache):
    cache.put(expected := create_vectors(range(40)))
    content, rng = cache.path.read_bytes(), np.random.default_rng(0)
    nonzero_offsets = np.flatnonzero(np.frombuffer(content, np.uint8))
    index_offsets = nonzero_offsets[nonzero_offsets >= len(content) - 4096][::10]
    for offset in (
        18,
        19,
        content.index(b"checksum"),
        *rng.choice(nonzero_offsets, 40),
        *index_offsets,
    ):
        cache.path.write_bytes(
            content[:offset] + bytes([content[offset] ^ 0x91]) + content[offset + 1 :]
        )
        actual = cache.get(expected)
        np.testing.assert_equal(actual, {key: expected[key] for key in actual})
        cache.put(expected)
        np.testing.assert_equal(cache.get(expected), expected)


def test_array_cache_keeps_commits_of_killed_concurrent_writers(cache):
    starts, committed = (0, 100_000), []
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, str(start)], stdout=subprocess.PIPE)
        for start in starts
    ]
    for start, writer in zip(starts, writers, strict=True):
        with writer:
            committed_stop = [int(writer.stdout.readline()) for _ in range(5)][-1]
            writer.kill()
        committed += range(start, committed_stop)
    np.testing.assert_equal(cache.get(create_vectors(committed)), create_vectors(committed))
