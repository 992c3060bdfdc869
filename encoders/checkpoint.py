"""Training checkpoints, stored in the cache so that an identical run can resume.

A checkpoint is one safetensors file. A state's arrays are its tensors, and the rest is JSON in its
header. Ranks hold equal states, so only rank 0 reads and writes the file.
"""

import hashlib
import json
import os
import shutil
import time
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from encoders import distributed
from encoders.hardware import to_numpy
from encoders.source_digest import hash_sources
from kg.errors import InputError
from kg.io.atomic import write_atomically
from kg.io.files import get_cache_directory
from kg.io.scratch import SCRATCH_PREFIX, create_scratch_directory

# JSON values with arrays or tensors at any depth. Tensors are loaded as arrays.
type CheckpointState = dict[str, Any]
type _Arrays = dict[str, NDArray[Any]]

_MIN_INTERVAL_SECONDS = 30.0
_MAX_TIME_FRACTION = 0.025  # of the training time that is spent on saving
_ESTIMATED_BYTES_PER_SECOND = 4e8  # used until a save has been timed
_EXPIRY_SECONDS = 14 * 24 * 3600


class Checkpoint:
    """The checkpoint of the run that `key_parts` identify: arrays, and values with a stable repr.

    A run may have several stages. The file holds the state of one stage, and the run-wide
    `metadata`. A checkpoint that cannot be read or written never fails the run.
    """

    def __init__(self, *key_parts: object) -> None:
        self.path = get_cache_directory() / "checkpoints" / f"{_compute_key(key_parts)}.safetensors"
        self._interval_override = _read_interval_override()
        _delete_expired(self.path.parent, excluded_path=self.path)
        self._loaded = _broadcast_content(self._read_content()) or {}
        self.metadata: CheckpointState = self._loaded.get("metadata", {})
        if self._loaded:
            warnings.warn(
                f"resuming from an earlier run's checkpoint; to restart, delete {self.path}",
                stacklevel=2,
            )
        self._start_time, self._has_cost_estimate = time.monotonic(), False
        self._schedule_save(self._start_time, save_seconds=0)

    def load_state(self, stage: str) -> CheckpointState | None:
        """Return the state that an earlier run saved in `stage`, on the first call only."""
        return self._loaded.pop("state", None) if self._loaded.get("stage") == stage else None

    def save_if_due(self, stage: str, get_state: Callable[[], CheckpointState]) -> None:
        """Save the result of `get_state` if the checkpoint interval has elapsed."""
        start_time = time.monotonic()
        if distributed.get_rank() or start_time < self._due_time:
            return
        content = {"stage": stage, "metadata": self.metadata, "state": get_state()}
        if not self._has_cost_estimate:
            self._has_cost_estimate = True
            self._schedule_save(
                self._start_time,
                save_seconds=_count_array_bytes(content) / _ESTIMATED_BYTES_PER_SECOND,
            )
            if start_time < self._due_time:
                return
        try:
            self._write_content(content)
        except OSError, SafetensorError:
            warnings.warn(
                f"no checkpoint could be saved in {self.path.parent}, which is full or read-only. "
                "Training continues; set KG_CACHE_DIR to another directory",
                stacklevel=1,
            )
        end_time = time.monotonic()
        self._schedule_save(end_time, save_seconds=end_time - start_time)

    def remove(self) -> None:
        """Delete the file. Call this after the run's output has been written."""
        with suppress(OSError):
            self.path.unlink()

    def _schedule_save(self, since: float, save_seconds: float) -> None:
        interval = self._interval_override
        if interval is None:
            interval = max(_MIN_INTERVAL_SECONDS, save_seconds / _MAX_TIME_FRACTION)
        self._due_time = since + interval

    def _write_content(self, content: CheckpointState) -> None:
        arrays: _Arrays = {}

        def extract_array(values: Any) -> dict[str, str]:
            name = str(len(arrays))
            arrays[name] = np.require(to_numpy(values), requirements="C")
            return {"array": name}

        content_json = json.dumps(content, default=extract_array)
        with write_atomically(self.path) as temporary_path:
            # Reserve the same space again for the run's output, which may be on this disk.
            if shutil.disk_usage(temporary_path.parent).free < 2 * _count_array_bytes(content):
                raise OSError("insufficient disk space")
            checksum = self._compute_checksum(content_json, arrays)
            save_file(arrays, temporary_path, {"content": content_json, "checksum": checksum})

    def _read_content(self) -> tuple[str, _Arrays]:
        if distributed.get_rank() == 0:
            with suppress(OSError, SafetensorError, TypeError), safe_open(self.path, "np") as file:
                header = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
                if header.get("checksum") == self._compute_checksum(
                    header.get("content", ""), arrays
                ):
                    return header["content"], arrays
        return "null", {}

    def _compute_checksum(self, content_json: str, arrays: _Arrays) -> str:
        """Compute a CRC that also ties the content to this checkpoint's key."""
        checksum = zlib.crc32(f"{self.path.name}{content_json}{_describe_arrays(arrays)}".encode())
        for name in sorted(arrays):
            checksum = zlib.crc32(arrays[name].data, checksum)
        return str(checksum)


def _broadcast_content(stored: tuple[str, _Arrays]) -> CheckpointState | None:
    """Broadcast rank 0's content, as other ranks may be on machines with other caches."""
    content_json, arrays = stored
    header = np.frombuffer(json.dumps([content_json, _describe_arrays(arrays)]).encode(), np.uint8)
    content_json, layout = json.loads(distributed.all_gather_arrays(header)[0].tobytes())
    for name, dtype, shape in layout:
        arrays[name] = distributed.broadcast_array(arrays.get(name, np.empty(shape, dtype)))
    return json.loads(
        content_json, object_hook=lambda part: arrays[part["array"]] if "array" in part else part
    )


def _count_array_bytes(content: CheckpointState) -> int:
    sizes: list[int] = []
    json.dumps(content, default=lambda values: sizes.append(values.nbytes))
    return sum(sizes)


def _describe_arrays(arrays: _Arrays) -> list[tuple[str, str, tuple[int, ...]]]:
    return sorted((name, array.dtype.str, array.shape) for name, array in arrays.items())


def _compute_key(key_parts: tuple[object, ...]) -> str:
    # The sources include the version, and in a clone they change without it.
    digest = hashlib.sha256(hash_sources("encoders", "kg").encode())
    for key_part in key_parts:
        if isinstance(key_part, np.ndarray):
            digest.update(np.ascontiguousarray(key_part).data)
            key_part = key_part.shape
        digest.update(f"{key_part!r}\0".encode())
    return digest.hexdigest()[:32]


def _read_interval_override() -> float | None:
    if not (text := os.environ.get("KG_CHECKPOINT_SECONDS")):
        return None
    with suppress(ValueError):
        if (seconds := float(text)) >= 0:
            return seconds
    raise InputError(
        f"KG_CHECKPOINT_SECONDS must be >= 0, or inf for no checkpoints, got {text!r}."
    )


def _delete_expired(directory: Path, excluded_path: Path) -> None:
    """Delete expired checkpoints, and the temporary files of interrupted saves."""
    if any(directory.glob(f"{SCRATCH_PREFIX}*")):
        with suppress(OSError), create_scratch_directory(directory):  # removes stale ones
            pass
    for path in directory.glob("*.safetensors"):
        with suppress(OSError):
            if path != excluded_path and time.time() - path.stat().st_mtime > _EXPIRY_SECONDS:
                path.unlink()
