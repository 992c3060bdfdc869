"""PBG's partitioned files, and its runs."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from encoders.pbg import files as pbg_files
from encoders.pbg.checkpoint import count_finished_epochs
from encoders.pbg.files import PbgLayout
from kg.errors import InputError
from kg.graph import Split
from kg.graph_file import load_graph
from kg.io.checksum import append_checksum
from pipelines.pretrain import pretrain

# Prints the ids of its child processes, and is killed when its third epoch is being saved.
KILLED_SCRIPT = """
import os, signal, sys
import psutil
from pipelines.pretrain import pretrain

def progress(step, done, total):
    if done == 3:
        print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

pretrain(sys.argv[1], progress=progress, **OPTIONS)
"""
OPTIONS = {"method": "pbg", "partitions": 2, "dim": 16, "epochs": 20, "edges": "all"}


def test_pbg_layout_does_not_partition_small_or_unused_types():
    types = {"a": range(500), "b": range(500, 900), "c": range(900, 999), "d": range(999, 2000)}
    layout = PbgLayout(types, ["r", "s"], [("a", "b"), ("c", "a")], partitions=4)
    assert layout.partition_counts == {"a": 4, "b": 4, "c": 1, "d": 1}


@given(st.integers(1, 4), st.integers(4, 30), st.integers(1, 9), st.integers(0, 2))
def test_pbg_files_round_trip_partitioned_edges_and_vectors(
    tmp_path_factory, partitions, large_count, small_count, relation_count
):
    directory, rng = tmp_path_factory.mktemp("pbg"), np.random.default_rng(large_count)
    types = {"a": range(large_count), "b": range(large_count, large_count + small_count)}
    ends = [("b", "a"), ("a", "a")][:relation_count]
    layout = (
        PbgLayout(types, ["r"] * relation_count, ends)
        if relation_count
        else PbgLayout.create_dynamic(large_count + small_count, ["r"])
    )
    layout = replace(layout, partitions=partitions)
    edges = [
        (rng.choice(layout.types[head]), relation, rng.choice(layout.types[tail]))
        for relation, (head, tail) in enumerate(layout.relation_types)
        for _ in range(15)
    ]
    pbg_files.write_names(directory, layout, range(large_count + small_count))
    pbg_files.write_edges(directory, layout, {Split.TRAIN: np.array(edges, np.int32)})

    def read_nodes(name, partition):
        partition %= layout.partition_counts[name]  # an unpartitioned type is in every bucket
        return json.loads((directory / f"entity_names_{name}_{partition}.json").read_text())

    read_edges = []
    for path in directory.glob("train/*"):
        left, right = map(int, path.stem.split("_")[1:])
        with h5py.File(path) as file:
            for head, relation, tail in zip(
                file["lhs"][:], file["rel"][:], file["rhs"][:], strict=True
            ):
                heads, tails = layout.relation_types[relation]
                read_edges.append(
                    (read_nodes(heads, left)[head], relation, read_nodes(tails, right)[tail])
                )
    assert sorted(read_edges) == sorted(edges)

    (directory / "checkpoint_version.txt").write_text("7\n")
    for name, partition_count in layout.partition_counts.items():
        for partition in range(partition_count):
            with h5py.File(directory / f"embeddings_{name}_{partition}.v7.h5", "w") as file:
                file["embeddings"] = np.array(read_nodes(name, partition), np.float32)[:, None]
    with patch("encoders.pbg.files._BLOCK_ELEMENTS", 9):
        vectors = np.concatenate(list(pbg_files.read_vectors(directory, layout)))
    assert vectors.ravel().tolist() == list(range(large_count + small_count))


def test_count_finished_epochs_discards_a_corrupt_checkpoint(tmp_path):
    layout = PbgLayout.create_dynamic(2, ["r"])
    pbg_files.write_checkpoint(tmp_path, np.ones((2, 2)), np.ones((2, 2)))
    for path in tmp_path.glob("*.h5"):
        append_checksum(path)
    assert count_finished_epochs(tmp_path, layout) == 1
    path.write_bytes(path.read_bytes().replace(np.ones(1).tobytes(), bytes(8)))
    assert count_finished_epochs(tmp_path, layout) == 0
    assert not list(tmp_path.iterdir())


def test_pbg_method_rejects_more_partitions_than_nodes(sample_files):
    pytest.importorskip("torchbiggraph")
    with pytest.raises(InputError, match="too few nodes"):
        pretrain(sample_files[0], method="pbg", partitions=41)


@pytest.mark.slow
def test_pbg_method_leaves_no_process_after_sigkill_and_resumes(
    sample_files, tmp_path, monkeypatch
):
    pytest.importorskip("torchbiggraph")
    psutil = pytest.importorskip("psutil")
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path))
    script = KILLED_SCRIPT.replace("OPTIONS", repr(OPTIONS))
    killed = subprocess.run(
        [sys.executable, "-c", script, sample_files[0]], stdout=subprocess.PIPE, check=False
    )
    child_ids, deadline = set(map(int, killed.stdout.split())), time.monotonic() + 10
    assert len(child_ids) >= 2
    while any(
        process.pid in child_ids and process.info["status"] != psutil.STATUS_ZOMBIE
        for process in psutil.process_iter(["status"])
    ):
        assert time.monotonic() < deadline
        time.sleep(0.05)

    graph, epochs = load_graph(sample_files[0]), []
    with pytest.warns(match="resuming after epoch"):
        table = pretrain(graph, progress=lambda _, done, __: epochs.append(done), **OPTIONS)
    assert 2 <= epochs[0] < 20
    assert epochs == list(range(epochs[0], 21))
    assert isinstance(table.vectors, np.memmap)
    heads, relations, tails = graph.edges[graph.edges[:, 1] == 0].T
    queries = table.vectors[heads] + table.relation_vectors[relations]
    distances = np.linalg.norm(queries[:, None] - table.get_type_vectors("concept"), axis=2)
    assert distances[np.arange(len(tails)), tails].mean() < 0.8 * distances.mean()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
