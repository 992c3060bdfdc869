"""Kills, full disks, and outputs that are also inputs."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import mooc_kg
from kg import sample
from kg.errors import InputError
from kg.graph_file import load_graph
from kg.io.atomic import write_atomically, write_directory_atomically
from kg.io.scratch import create_scratch_directory
from pipelines.build import build
from pipelines.export import export

pytest.importorskip("resource")

# Replaces a, b and the key, drops c, and is killed before its Nth change to the directory.
KILLED_WRITER_SCRIPT = """
import os, signal, sys
from pathlib import Path
from kg.io.atomic import write_directory_atomically

directory, remaining = Path(sys.argv[1]), int(sys.argv[2])

def kill_after_countdown(event, _):
    global remaining
    if event in ("os.rename", "os.remove") and (remaining := remaining - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)

with write_directory_atomically(directory, key="a-key") as staging:
    for name in ("a-key", "b"):
        (staging.path / name).write_text("new")
    staging.obsolete.append("c")
    sys.addaudithook(kill_after_countdown)
"""
FULL_DISK_SCRIPT = """
import json, resource, sys
from pipelines.cli import main

for size in json.loads(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        main(sys.argv[2:])
    except SystemExit as exit_request:
        print(exit_request.code)
"""


def read_visible_files(directory):
    return {path.name: path.read_text() for path in directory.glob("[!.]*")}


def list_hidden_files(directory):
    return sorted(path.name for path in directory.glob(".*"))


def run_with_size_limits(sizes, *arguments):
    """Run the command under each RLIMIT_FSIZE in `sizes`, expect status 1, and return stderr."""
    # A subprocess, because the limit would also apply to pytest's own files.
    command = [sys.executable, "-B", "-c", FULL_DISK_SCRIPT, str(sizes), *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.stdout.split() == ["1"] * len(sizes), process.stderr
    return process.stderr.splitlines()


def test_write_atomically_keeps_the_existing_file_on_failure(tmp_path):
    path = tmp_path / "result"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_write_atomically_succeeds_if_the_existing_file_is_deleted(tmp_path, monkeypatch):
    path, copymode = tmp_path / "result", shutil.copymode
    path.write_text("earlier")
    monkeypatch.setattr(shutil, "copymode", lambda *paths: (path.unlink(), copymode(*paths)))
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert path.read_text() == "new"


def test_write_atomically_removes_only_stale_staging_directories(tmp_path):
    with create_scratch_directory(tmp_path) as active_directory:
        killed = subprocess.run(
            [sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path, "0"], check=False
        )
        assert killed.returncode == -signal.SIGKILL
        assert len(list_hidden_files(tmp_path)) > 2
        with write_atomically(tmp_path / "result") as temporary_path:
            temporary_path.touch()
        assert list_hidden_files(tmp_path) == [
            active_directory.name,
            f"{active_directory.name}.lock",
        ]
    assert not list_hidden_files(tmp_path)


def test_write_directory_atomically_never_mixes_versions_after_a_kill(tmp_path):
    old = {"a-key": "old", "b": "old", "c": "old", "mine": "kept"}
    new, interrupted_count = {"a-key": "new", "b": "new", "mine": "kept"}, 0
    for kill_index in count():
        (directory := tmp_path / str(kill_index)).mkdir()
        for name, text in old.items():
            (directory / name).write_text(text)
        if not subprocess.call(
            [sys.executable, "-c", KILLED_WRITER_SCRIPT, directory, str(kill_index)]
        ):
            break
        if (actual := read_visible_files(directory)) not in (old, new):
            interrupted_count += 1
            assert "a-key" not in actual
            assert not {"old", "new"} <= set(actual.values())
            with pytest.raises(InputError, match="cut short"):
                build(directory)
        with write_directory_atomically(directory):
            pass
        assert read_visible_files(directory) == (new if kill_index else old)
        assert not list_hidden_files(directory)
    assert (interrupted_count, read_visible_files(directory)) == (4, new)


@pytest.mark.parametrize(
    "command",
    [
        "build {source}",
        "pretrain {graph} --method random",
        *(
            f"export {{graph}} --to {to}"
            for to in ("catalogue", "triples", "graphml", "pyg", "pbg")
        ),
        *(f"export {{table}} --to {to}" for to in ("parquet", "npy", "word2vec", "projector")),
    ],
)
def test_command_reports_a_full_disk_and_keeps_existing_files(kg, sample_files, tmp_path, command):
    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    paths = {"source": sample.FOLDER, "graph": sample_files[0], "table": sample_files[1]}
    arguments = [
        *(argument.format(**paths) for argument in command.split()),
        "-q",
        "-o",
        tmp_path / "out",
    ]
    kg(*arguments)
    original = read_files()
    largest = max(map(len, original.values()))
    messages = run_with_size_limits([50, largest // 2, largest - 1], *arguments)
    assert (len(messages), read_files()) == (3, original)
    for message in messages:
        assert message.startswith(f"error: {tmp_path / 'out'}: could not be written (File too")


def test_command_rejects_an_input_as_output(kg, sample_files, tiny_encoder, tmp_path):
    graph, table = (Path(shutil.copy(path, tmp_path)) for path in sample_files)
    source = Path(shutil.copytree(sample.FOLDER, tmp_path / "source"))
    (link := tmp_path / "link").symlink_to(graph)
    os.link(table, hard_link := tmp_path / "hard_link")
    os.link(graph, ids := tmp_path / "vectors.ids.json")
    os.link(table, tmp_path / "vectors.tsv")
    (other := tmp_path / "other").write_text("")
    labels, views = source / "prerequisites.csv", source / "views.csv"
    for *arguments, output in (
        ("build", source, source / "lectures.csv"),
        ("build", source, "--config", other, other),
        ("pretrain", graph, link),
        ("pretrain", graph, "--config", table, hard_link),
        ("pretrain", graph, "--method", "word2vec", "--word-vectors", other, other),
        ("pretrain", graph, "--encoder", tiny_encoder, Path(tiny_encoder) / "config.json"),
        ("update", graph, table, hard_link),
        ("prerequisites", graph, table, "--labels", labels, labels),
        ("recommend", graph, table, "--views", views, views),
        ("recommend", graph, table, "--views", source, views),
        ("report", graph, table, "--prerequisites", labels, labels),
        ("export", table, "--to", "npy", "--with", ids, tmp_path / "vectors.npy"),
        ("export", table, "--to", "projector", tmp_path),
    ):
        assert "is also an input" in kg(*arguments, "-o", output, status=2)


def test_build_overwrites_a_graph_inside_its_source_directory(kg, write_source):
    source = write_source(sets_md="# Sets\n\nA set is a collection of things.\n")
    for _ in range(2):
        kg("build", source, "--mine", 0, "-o", source / "graph.h5")
    assert "is also an input" in kg("build", source, "-o", source / "sets.md", status=2)


def test_api_rejects_a_loaded_file_as_output(sample_files, tmp_path):
    graph, table = (shutil.copy(path, tmp_path) for path in sample_files)
    model = mooc_kg.load(graph, table)
    for call in (
        lambda: model.report(graph),
        lambda: model.update(graph, table),
        lambda: mooc_kg.pretrain(load_graph(graph), graph),
        lambda: export(model.table, table, to="parquet"),
    ):
        with pytest.raises(InputError, match="is also an input"):
            call()


def test_build_reports_a_full_disk_during_extraction_as_a_write_error(tmp_path):
    for archive_format in ("zip", "gztar"):
        archive = shutil.make_archive(tmp_path / "source", archive_format, sample.FOLDER)
        (message,) = run_with_size_limits([100], "build", archive, "-o", tmp_path / "g")
        assert "could not be written" in message


def test_pretrain_rejects_its_word_vectors_as_output(sample_files, tmp_path):
    (word_vectors := tmp_path / "words.txt").write_text("a 1 2\n")
    with pytest.raises(InputError, match="is also an input"):
        mooc_kg.pretrain(
            sample_files[0], word_vectors, method="word2vec", word_vectors=word_vectors
        )
