"""PBG's checkpoint directory, cached so that an identical run can resume from it."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from encoders.checkpoint import Checkpoint
from encoders.pbg import files as pbg_files
from kg.io.checksum import append_checksum, verify_checksum
from kg.io.scratch import acquire_lock, create_scratch_directory
from kg.utils.arrays import Floats

_SUFFIX = ".pbg"
_RANKS_FILE = "held_out_ranks.npz"


class PbgCheckpoint(Checkpoint):
    """A directory that PBG writes. It is retained while the empty marker file `path` exists."""

    @contextmanager
    def acquire_directory(
        self, layout: pbg_files.PbgLayout, first_stage_epochs: int
    ) -> Iterator[tuple[Path, int]]:
        """Lock and yield the directory and its epoch count; a temporary one if it is locked."""
        self._remove_orphaned_directories()
        directory = self.path.with_suffix(_SUFFIX)
        with ExitStack() as stack:
            try:
                directory.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(acquire_lock(directory, blocking=False))
                self.path.touch()
            except TimeoutError:
                directory = stack.enter_context(create_scratch_directory(directory.parent))
            except OSError:  # the cache is read-only or full, so the run cannot be resumed
                directory = stack.enter_context(create_scratch_directory()) / directory.name
                directory.mkdir()
            if epochs := count_finished_epochs(directory, layout, first_stage_epochs):
                warnings.warn(
                    f"resuming after epoch {epochs}; to restart, delete {directory}", stacklevel=1
                )
            yield directory, epochs

    def remove(self) -> None:
        """Delete the directory after the table is saved."""
        super().remove()
        self._remove_orphaned_directories()

    def _remove_orphaned_directories(self) -> None:
        for directory in self.path.parent.glob(f"*{_SUFFIX}"):
            with suppress(OSError), acquire_lock(directory, blocking=False):
                if not directory.with_suffix(self.path.suffix).exists():
                    shutil.rmtree(directory)


def write_ranks(directory: Path, ranks: dict[str, Any]) -> None:
    """Store the held-out ranks, which cannot be computed again once fine-tuning has begun."""
    np.savez(directory / _RANKS_FILE, **ranks)
    append_checksum(directory / _RANKS_FILE)


def read_ranks(directory: Path) -> dict[str, Floats]:
    """Load the result of `write_ranks`."""
    with np.load(directory / _RANKS_FILE) as archive:
        return dict(archive)


def count_finished_epochs(
    directory: Path, layout: pbg_files.PbgLayout, first_stage_epochs: float = inf
) -> int:
    """Return the epoch count of an intact checkpoint, or 0, and delete all other files.

    After more than `first_stage_epochs`, the checkpoint includes the held-out ranks.
    """
    version, valid_files = 0, []
    with suppress(OSError, ValueError):
        latest_version = pbg_files.read_checkpoint_version(directory)
        files = pbg_files.list_checkpoint_files(directory, latest_version, layout.partition_counts)
        if latest_version > first_stage_epochs:
            files.append(directory / _RANKS_FILE)
        if all(verify_checksum(path) == "valid" for path in files):
            version, valid_files = latest_version, [*files, directory / pbg_files.VERSION_FILE]
    for path in set(directory.glob("[!.]*")).difference(valid_files):
        path.unlink()
    return version
