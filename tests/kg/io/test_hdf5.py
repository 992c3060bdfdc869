import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from kg.errors import InputError
from kg.io.hdf5 import get_source_paths, open_for_reading
from kg.table import EmbeddingTable, load_table, save_table

VECTORS = [[1, 2], [3, 4]]


@pytest.fixture
def table_path(tmp_path):
    table = EmbeddingTable({"a": range(2)}, ["x", "y"], np.float32(VECTORS), "m", {}, "")
    save_table(table, tmp_path / "table.h5")
    return tmp_path / "table.h5"


def remove_checksum(path):
    h5py.File(path, "r+").close()


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("locking", [None, False])
def test_load_table_reads_a_file_open_in_this_process(table_path, mode, locking):
    with h5py.File(table_path, mode, locking=locking) as file:
        table = load_table(table_path)
        assert table.vectors.tolist() == file["a/embedding"][()].tolist() == VECTORS
    assert get_source_paths(table) == [table_path]


def test_load_table_reads_an_edit_of_an_open_handle_once_it_is_flushed(table_path):
    with h5py.File(table_path, "r+") as file:
        file["a/embedding"][0] = 9
        file.flush()
        assert load_table(table_path).vectors.tolist() == [[9, 9], [3, 4]]


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_load_table_reads_a_file_open_in_another_process(table_path, mode):
    script = "import h5py, sys; file = h5py.File(*sys.argv[1:]); print(flush=True); input()"
    command = [sys.executable, "-c", script, table_path, mode]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert load_table(table_path).vectors.tolist() == VECTORS
        process.communicate(b"\n")


@pytest.mark.parametrize(
    ("error_type", "has_checksum"),
    [(KeyError, True), (ValueError, True), (OSError, True), (TypeError, False)],
)
def test_open_for_reading_propagates_an_error_of_its_caller(table_path, error_type, has_checksum):
    if not has_checksum:
        remove_checksum(table_path)
    with pytest.raises(error_type, match="a bug"), open_for_reading(table_path):
        raise error_type("a bug")


def test_open_for_reading_propagates_a_wrong_key_for_an_intact_file(table_path):
    with pytest.raises(KeyError), open_for_reading(table_path) as file:
        file["misspelled"]


@pytest.mark.parametrize("attribute", ["types", "format_version"])
def test_load_table_reports_a_malformed_attribute_as_damage(table_path, attribute):
    with h5py.File(table_path, "r+") as file:
        file.attrs[attribute] = "{"
    with pytest.raises(InputError, match="damaged"):
        load_table(table_path)


def test_load_table_distinguishes_a_failed_subprocess_from_damage(table_path, monkeypatch):
    remove_checksum(table_path)
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(OSError, match=rf"{table_path.name}: .* did not start"):
        load_table(table_path)
