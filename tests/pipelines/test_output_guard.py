"""An output replaces only an unedited output of its own kind, unless it is forced."""

import shutil

import h5py
import pytest

from kg import sample
from kg.errors import InputError
from kg.io.output_guard import OutputGuard

COMMANDS = [
    "build {source}",
    "prerequisites {graph} {table} --no-labels",
    "recommend {graph} {table} --views {source}/views.csv",
    "report {graph} {table} --no-labels",
    *(f"export {{graph}} --to {to}" for to in ("graphml", "pyg")),
    *(f"export {{table}} --to {to}" for to in ("parquet", "npy", "word2vec")),
]


@pytest.fixture
def run_command(kg, sample_files):
    def run_with_samples(command, *arguments, status=0):
        paths = {"source": sample.FOLDER, "graph": sample_files[0], "table": sample_files[1]}
        return kg(*(word.format(**paths) for word in command.split()), *arguments, status=status)

    return run_with_samples


def write_text(guard, path, text):
    guard.check_file(path)
    with guard.write_file(path) as temporary_path:
        temporary_path.write_text(text)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_replaces_a_foreign_file_only_when_forced(run_command, tmp_path, command):
    output = shutil.copy(sample.FOLDER / "concepts.csv", tmp_path / "concepts.csv")
    original = output.read_bytes()
    assert "(--force)" in run_command(command, "-o", output, status=2)
    assert output.read_bytes() == original
    run_command(command, "-o", output, "--force")
    assert output.read_bytes() != original
    run_command(command, "-o", output)


@pytest.mark.parametrize("command", COMMANDS)
def test_command_keeps_a_trained_table(run_command, sample_files, tmp_path, command):
    output = shutil.copy(sample_files[1], tmp_path / "other.h5")
    assert "(--force)" in run_command(command, "-o", output, status=2)
    assert output.read_bytes() == sample_files[1].read_bytes()


@pytest.mark.parametrize("command", ["pretrain {graph} --method random", "update {graph} {table}"])
def test_command_replaces_a_graph_with_a_table_only_when_forced(
    run_command, sample_files, tmp_path, command
):
    output = shutil.copy(sample_files[0], tmp_path / "other.h5")
    assert "not an earlier table output" in run_command(command, "-o", output, status=2)
    run_command(command, "-o", output, "--force")
    run_command(command, "-o", output)


def test_prerequisites_keeps_an_output_with_a_deleted_row(run_command, tmp_path):
    command, output = "prerequisites {graph} {table} --no-labels", tmp_path / "reviewed.csv"
    run_command(command, "--most", 1, "-o", output)
    run_command(command, "-o", output)
    output.write_text(reviewed := "".join(output.read_text().splitlines(keepends=True)[:-1]))
    assert "was edited" in run_command(command, "-o", output, status=2)
    assert output.read_text() == reviewed


def test_build_keeps_a_graph_edited_with_h5py(run_command, sample_files, tmp_path):
    output = shutil.copy(sample_files[0], tmp_path / "graph.h5")
    with h5py.File(output, "r+") as file:
        file.attrs["reviewed"] = True
    assert "was edited" in run_command("build {source}", "-o", output, status=2)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export {graph} --to catalogue", "concepts.csv"),
        ("export {graph} --to triples", "train.tsv"),
        ("export {graph} --to pbg", "config.json"),
        ("export {table} --to projector", "metadata.tsv"),
    ],
)
def test_export_keeps_an_edited_file_in_its_directory(run_command, tmp_path, command, name):
    run_command(command, "-o", tmp_path)
    original = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(original + b"\n")
    assert name in run_command(command, "-o", tmp_path, status=2)
    run_command(command, "-o", tmp_path, "--force")
    assert (tmp_path / name).read_bytes() == original


def test_force_never_replaces_an_input(kg, sample_files):
    message = kg("report", *sample_files, "-o", sample_files[1], "--force", status=2)
    assert "is also an input" in message


def test_output_guard_accepts_an_unlisted_file_that_is_empty_or_equal(tmp_path):
    guard, path = OutputGuard("report"), tmp_path / "result"
    for content in ("", "new"):
        (tmp_path / ".kg-report.json").write_text("[damaged")
        path.write_text(content)
        write_text(guard, path, "new")
        assert guard.owns_file(path)


def test_output_guard_recovers_from_a_kill_before_the_file_is_replaced(tmp_path):
    guard, path = OutputGuard("report"), tmp_path / "result"
    for content in ("first", "second"):
        write_text(guard, path, content)
    path.write_text("first")
    write_text(guard, path, "third")
    assert path.read_text() == "third"


def test_output_guard_refuses_an_output_of_another_kind(tmp_path):
    write_text(OutputGuard("report"), tmp_path / "result", "page")
    with pytest.raises(InputError, match="not an earlier prerequisites output"):
        write_text(OutputGuard("prerequisites"), tmp_path / "result", "rows")
