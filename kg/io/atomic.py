"""Atomic writes: a failure or a kill leaves the previous output intact."""

import errno
import io
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from kg.errors import InputError, WriteError
from kg.io.files import PathLike
from kg.io.scratch import create_scratch_directory, lock_directory

# Holds a complete result while its files are moved into the parent directory.
_JOURNAL_DIRECTORY = ".kg-incoming"
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_output(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise InputError if `output` is not a writable file path, or is one of `inputs`.

    An input that is a directory includes all files below it.
    """
    path = Path(output)
    if path.exists():
        if not path.is_file():
            raise InputError(f"{path}: is a directory or a device. The output must be a file path.")
        file_ids = {_get_file_id(ancestor) for ancestor in (path, *path.resolve().parents)}
        if any(
            Path(input_path).exists() and _get_file_id(input_path) in file_ids
            for input_path in inputs
        ):
            raise InputError(f"{path}: is also an input. Choose another output path.")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(f"{path}: cannot write in {directory}. Choose another output path.")


def check_export_complete(directory: Path) -> None:
    """Raise InputError if an export into `directory` was interrupted while moving its files."""
    if (directory / _JOURNAL_DIRECTORY).is_dir():
        raise InputError(f"{directory}: an export into it was cut short. Run that export again.")


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    """Raise an OSError as a WriteError that names `path` instead of a temporary file."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        hint = (
            "Free disk space, and run the command again"
            if error.errno in _DISK_FULL_ERRNOS
            else "Check the path"
        )
        reason = os.strerror(error.errno) if error.errno else error
        raise WriteError(f"{path}: could not be written ({reason}). {hint}.") from error


@contextmanager
def write_atomically(output: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `output` if the block succeeds."""
    path = Path(output).resolve()
    with translate_write_errors(output), create_scratch_directory(path.parent) as scratch:
        temporary_path = scratch / "draft"
        yield temporary_path
        _prepare_replacement(temporary_path, path)
        temporary_path.replace(path)
        _sync_directory(path.parent)


@contextmanager
def open_with_deferred_errors(path: Path) -> Iterator[IO[bytes]]:
    """Open a new binary file whose first write error is raised when the block exits.

    After a failed write, HDF5 cannot close its file and crashes; other libraries lose the errno.
    """
    with path.open("wb+", buffering=0) as raw:
        file = DeferredErrorWriter(raw)
        try:
            yield cast(IO[bytes], file)
        finally:
            if file.first_error:
                raise file.first_error


class DeferredErrorWriter(io.RawIOBase):
    """Stores the first write error in `first_error`, and discards all later writes."""

    def __init__(self, raw: io.FileIO) -> None:
        self._raw = raw
        self.first_error: OSError | None = None

    def write(self, content: Any) -> int:
        buffer = remaining = memoryview(content).cast("B")
        while remaining and not self.first_error:
            try:
                remaining = remaining[self._raw.write(remaining) :]
            except OSError as error:
                self.first_error = error
        self._raw.seek(len(remaining), os.SEEK_CUR)
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        try:
            self._raw.truncate(size)
        except OSError as error:
            self.first_error = self.first_error or error
        return size or 0

    def readinto(self, buffer: Any) -> int:
        return self._raw.readinto(buffer) or 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._raw.seek(offset, whence)

    def writable(self) -> bool:
        return True


@dataclass
class StagingDirectory:
    """The files of one result. Names are relative to the output directory."""

    path: Path  # the directory to write them to
    obsolete: list[str] = field(default_factory=list)  # existing files to delete


@contextmanager
def write_directory_atomically(
    output: Path, inputs: Iterable[PathLike] = (), key: str = ""
) -> Iterator[StagingDirectory]:
    """Yield a staging directory whose files move into `output` if the block succeeds.

    No file system replaces several files atomically. So once all are on disk, the old files are
    deleted, `key` first, and then the new ones are moved in, `key` last: old and new never coexist.
    If the process is killed during these steps, the next write completes them. `key` names the file
    without which no tool reads the others.
    """
    if output.exists() and not output.is_dir():
        raise InputError(f"{output}: is a file. The output must be a directory.")
    with (
        translate_write_errors(output),
        create_scratch_directory(output) as scratch,
        lock_directory(output),
    ):
        _apply_journal(output)
        staging = StagingDirectory(scratch / "result" / "new")
        staging.path.mkdir(parents=True)
        yield staging
        inputs, staged_names = list(inputs), list_files(staging.path)
        for name in (*staged_names, *map(Path, staging.obsolete)):
            check_output(output / name, inputs)
        for name in staged_names:
            _prepare_replacement(staging.path / name, output / name)
        _record_names(staging.path.with_name("key"), [key] if key else [])
        _record_names(staging.path.with_name("obsolete"), staging.obsolete)
        staging.path.parent.rename(output / _JOURNAL_DIRECTORY)
        _apply_journal(output)


def _record_names(directory: Path, names: list[str]) -> None:
    """Store `names` as empty files, so that no stored name can point outside the output."""
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def _apply_journal(output: Path) -> None:
    """Complete the deletions and moves in the journal of `output`. Idempotent."""
    journal = output / _JOURNAL_DIRECTORY
    if not journal.exists():
        return
    keys = list_files(journal / "key")
    new_names = sorted(list_files(journal / "new"), key=keys.__contains__)
    for name in (*reversed(new_names), *list_files(journal / "obsolete")):
        (output / name).unlink(missing_ok=True)
    for name in new_names:
        (output / name).parent.mkdir(exist_ok=True)
        (journal / "new" / name).replace(output / name)
    shutil.rmtree(journal)
    _sync_directory(output)


def list_files(directory: Path) -> list[Path]:
    """Return the sorted relative paths of all files below `directory`."""
    return sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())


def _prepare_replacement(temporary_path: Path, path: Path) -> None:
    """Flush `temporary_path` to disk, and give it the permissions of `path`."""
    with temporary_path.open("rb+") as file:
        os.fsync(file.fileno())
    with suppress(FileNotFoundError):  # `path` is new, or another process just removed it
        shutil.copymode(path, temporary_path)


def _sync_directory(directory: Path) -> None:
    """Make renames in `directory` durable, on the systems that support it."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _get_file_id(path: PathLike) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino
