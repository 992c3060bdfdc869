"""Crash safety and process cleanup for PBG. This module runs in PBG's own process."""

import json
import multiprocessing
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from encoders.pbg import files as pbg_files
from kg.io.atomic import write_atomically
from kg.io.checksum import append_checksum

_STRUCTURE_KEY = "structure"


def exit_with_supervisor() -> None:
    """Exit this process when its standard input closes."""
    _exit_after(lambda: os.read(0, 1))


def train_guarded(config: Any) -> None:
    """Train with checksummed, pickle-free checkpoints. Print a failure as JSON."""
    from torchbiggraph import checkpoint_manager, checkpoint_storage
    from torchbiggraph.train import train

    directory = Path(config.checkpoint_path)
    partition_counts = {name: entity.num_partitions for name, entity in config.entities.items()}

    def save_version(_: object, version: int) -> None:
        for path in pbg_files.list_checkpoint_files(directory, version, partition_counts):
            append_checksum(path)
        with write_atomically(directory / pbg_files.VERSION_FILE) as temporary_path:
            temporary_path.write_text(f"{version}\n")

    checkpoint_storage.FileCheckpointStorage.save_version = save_version
    checkpoint_manager.serialize_optim_state = _serialize_optimizer_state
    checkpoint_manager.deserialize_optim_state = _deserialize_optimizer_state
    _shorten_socket_paths()
    try:
        train(config, subprocess_init=_exit_with_trainer)
    except Exception as error:
        print(json.dumps(_describe_failure(error)), flush=True)
        os._exit(1)  # HDF5 would crash on the file that it could not close


def _shorten_socket_paths() -> None:
    """Use relative paths for the workers' Unix sockets, as a path is limited to 100 bytes."""
    os.chdir(tempfile.gettempdir())
    vars(multiprocessing.current_process())["_config"]["tempdir"] = "."


def _describe_failure(error: BaseException) -> dict[str, Any]:
    """Report the root cause's errno, as a failed write is followed by a failure to close."""
    cause = error
    while not getattr(cause, "errno", None) and cause.__context__:
        cause = cause.__context__
    return {"errno": getattr(cause, "errno", None), "reason": str(error).partition("\n")[0]}


def _exit_with_trainer() -> None:
    trainer = multiprocessing.parent_process()
    assert trainer
    _exit_after(trainer.join)


def _exit_after(wait: Callable[[], object]) -> None:
    def wait_and_exit() -> None:
        wait()
        os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()


def _serialize_optimizer_state(state_dict: dict[str, Any] | None) -> bytes | None:
    """Serialize to safetensors, with the non-tensor values as one tensor of JSON."""
    import torch
    from safetensors.torch import save

    if not state_dict:
        return None
    tensors, entries = {}, []
    for index, state in state_dict["state"].items():
        for name, value in state.items():
            if torch.is_tensor(value):
                tensors[f"{index} {name}"] = value
            else:
                entries.append((index, name, value))
    structure = bytearray(json.dumps([state_dict["param_groups"], entries]).encode())
    return save(tensors | {_STRUCTURE_KEY: torch.frombuffer(structure, dtype=torch.uint8)})


def _deserialize_optimizer_state(content: bytes | None) -> dict[str, Any] | None:
    from safetensors.torch import load

    if content is None:
        return None
    tensors = load(content)
    groups, entries = json.loads(tensors.pop(_STRUCTURE_KEY).numpy().tobytes())
    entries += [(*key.split(), tensor) for key, tensor in tensors.items()]
    states: dict[int, dict[str, Any]] = {}
    for index, name, value in entries:
        states.setdefault(int(index), {})[name] = value
    return {"state": states, "param_groups": groups}
