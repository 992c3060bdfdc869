"""HDF5 access shared by graph files and embedding tables."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from traceback import walk_tb
from typing import Any
from weakref import WeakValueDictionary

import h5py
import numpy as np
from numpy.typing import NDArray

from kg.errors import InputError
from kg.io.atomic import open_with_deferred_errors, write_atomically
from kg.io.checksum import append_checksum, is_open_for_writing, verify_checksum
from kg.io.files import PathLike, translate_read_errors
from kg.io.hdf5_probe import STARTED_MESSAGE
from kg.io.memmap import iterate_row_blocks

FORMAT_VERSION = 1
_PRODUCERS = {"graph": "kg build", "table": "kg pretrain"}
_CHUNK_BYTES = 2**18
_TRIAL_TIMEOUT_SECONDS = 600
# What h5py, json and numpy raise on malformed content.
_DECODING_ERRORS = (
    *(OSError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError),
    RuntimeError,
)
_objects_by_source: WeakValueDictionary[tuple[int, Path], object] = WeakValueDictionary()


class _FormatError(ValueError):
    """The content of a file violates its format."""


class StoredFile(h5py.File):  # type: ignore[misc]
    """An open graph or table."""

    filename = ""  # replaces h5py's property, which gives the repr of the stream
    has_checksum: bool  # False for a file of an older release, or an edited one


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Create an HDF5 file for which a full disk raises OSError."""
    with (
        open_with_deferred_errors(path) as stream,
        h5py.File(stream, "w", track_order=True) as file,
    ):
        yield file


@contextmanager
def open_for_writing(path: PathLike, kind: str) -> Iterator[h5py.File]:
    """Create a file of `kind`, with a checksum. It replaces `path` if the block succeeds."""
    with write_atomically(path) as temporary_path:
        with create_hdf5_file(temporary_path) as file:
            file.attrs.update(kind=kind, format_version=FORMAT_VERSION)
            yield file
        append_checksum(temporary_path)


@contextmanager
def open_for_reading(path: PathLike, kind: str | None = None) -> Iterator[StoredFile]:
    """Open a graph or table, and verify its checksum, `kind` and format version.

    An error in the caller's block propagates unchanged, unless the file's content caused it.
    """
    expected_kind = kind or "graph or table"
    hint = f"Give a file written by {_PRODUCERS.get(expected_kind, 'kg build or kg pretrain')}."
    if not Path(path).is_file():
        problem = "is a directory" if Path(path).is_dir() else "no such file"
        raise InputError(f"{path}: {problem}. {hint}")
    try:
        with _open_verified(Path(path)) as file:
            actual_kind = file.attrs.get("kind")
            if not isinstance(actual_kind, str) or actual_kind not in _PRODUCERS:
                raise InputError(f"{path}: not a {expected_kind}. {hint}")
            if kind not in (None, actual_kind):
                raise InputError(f"{path}: is a {actual_kind}, not a {kind}. {hint}")
            version = file.attrs.get("format_version")
            require_valid(isinstance(version, np.number))
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path}: has format version {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade mooc-kg."
                )
            require_valid(version == FORMAT_VERSION)
            yield file
    except _FormatError as error:
        if is_open_for_writing(Path(path)):
            raise InputError(
                f"{path}: is open for writing and has unflushed changes, or its writer crashed and "
                "left it damaged. Flush or close the h5py handle, or write the file again."
            ) from error
        raise InputError(f"{path}: not a {expected_kind}, or cut off or damaged. {hint}") from error


def require_valid(*conditions: object) -> None:
    """Inside `open_for_reading`, reject the file as damaged unless all `conditions` are true."""
    if not all(conditions):
        raise _FormatError("The file's content violates its format.")


def write_array(
    group: h5py.Group, name: str, array: NDArray[Any], dtype: type | None = None
) -> None:
    """Write `array`, which may be memory-mapped, as a chunked dataset with Fletcher-32."""
    if not array.size:
        group.create_dataset(name, data=array, dtype=dtype)
        return
    chunks = (min(len(array), 1 + _CHUNK_BYTES // array[0].nbytes), *array.shape[1:])
    dataset = group.create_dataset(
        name, array.shape, dtype or array.dtype, chunks=chunks, fletcher32=True
    )
    for rows, block in iterate_row_blocks(array, 32 * chunks[0]):
        dataset[rows] = block


def iterate_dataset_blocks(dataset: h5py.Dataset) -> Iterator[NDArray[Any]]:
    """Yield blocks of rows, skipping Fletcher-32: `open_for_reading` has verified the file."""
    shape, chunks = dataset.shape, dataset.chunks
    has_only_fletcher32 = dataset.fletcher32 and dataset.id.get_create_plist().get_nfilters() == 1
    if not (has_only_fletcher32 and chunks[1:] == shape[1:]):
        yield dataset[()]
        return
    dtype, column_offsets = dataset.dtype, (0,) * len(shape[1:])
    for start in range(0, shape[0], chunks[0]):
        content = dataset.id.read_direct_chunk((start, *column_offsets))[1]
        yield np.ndarray(chunks, dtype, content)[: shape[0] - start]


def read_array(*datasets: h5py.Dataset, dtype: type | None = None) -> NDArray[Any]:
    """Return the rows of `datasets`, concatenated."""
    row_shape = datasets[0].shape[1:]
    require_valid(all(dataset.shape[1:] == row_shape for dataset in datasets))
    array, start = np.empty((sum(map(len, datasets)), *row_shape), dtype or datasets[0].dtype), 0
    for dataset in datasets:
        for block in iterate_dataset_blocks(dataset):
            array[start : start + len(block)] = block
            start += len(block)
    return array


def register_source_path(content: object, path: PathLike) -> None:
    """Record that `content`, a graph or table, was read from or saved to `path`."""
    _objects_by_source[id(content), Path(path).absolute()] = content


def get_source_paths(content: object) -> list[Path]:
    """Return the paths that `content`, a graph or table, was read from or saved to."""
    return [
        path
        for (_, path), stored_object in list(_objects_by_source.items())
        if stored_object is content
    ]


@contextmanager
def _open_verified(path: Path) -> Iterator[StoredFile]:
    """Open a file that matches its checksum, or that has none and passes a trial read."""
    with ExitStack() as stack:
        with translate_read_errors(path):
            checksum_state = verify_checksum(path)
            stream = stack.enter_context(path.open("rb"))
        require_valid(checksum_state != "invalid")
        if checksum_state == "absent":
            require_valid(h5py.is_hdf5(path))
            _run_trial_read(path)
        # Given a stream, HDF5 takes no lock and shares no state with other handles of the file.
        file = stack.enter_context(StoredFile(stream, "r"))
        file.filename, file.has_checksum = str(path), checksum_state == "valid"
        try:
            yield file
        except _DECODING_ERRORS as error:
            if file.has_checksum or not _is_decoding_error(error):
                raise
            raise _FormatError(str(error)) from error


def _is_decoding_error(error: Exception) -> bool:
    """Return whether h5py or a decoder of this package raised `error`, and not a system call."""
    if isinstance(error, OSError) and error.errno:
        return False
    modules = {frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)}
    return any(module.startswith(("kg.", "h5py.")) for module in modules - {__name__})


def _run_trial_read(path: Path) -> None:
    """Read the file in a subprocess, as damage can make HDF5 crash or loop."""
    script = Path(__file__).with_name("hdf5_probe.py")
    command = [sys.executable, "-P", str(script), str(path), str(FORMAT_VERSION)]
    failure = f"{path}: has no checksum, and the subprocess that verifies it"
    try:
        result = subprocess.run(command, capture_output=True, timeout=_TRIAL_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise OSError(f"{failure} failed: {error}") from error
    if STARTED_MESSAGE.encode() not in result.stdout:
        reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OSError(f"{failure} did not start (exit status {result.returncode}). {reason}")
    require_valid(result.returncode == 0)
