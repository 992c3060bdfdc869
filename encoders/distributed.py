"""Collective communication among the ranks that ``torchrun`` launched.

Outside `joined`, or with a world size of 1, every collective returns its input and torch is not
imported. Each rank must make the same calls in the same order. Only numeric arrays are sent between
ranks, never a pickle.
"""

from __future__ import annotations

import hashlib
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kg.errors import InputError, TrainingError
from kg.utils.parallel import get_core_count

if TYPE_CHECKING:
    from torch import Tensor

RENDEZVOUS_TIMEOUT = timedelta(minutes=5)
# For an unresponsive machine. A terminated process is detected immediately.
COLLECTIVE_TIMEOUT = timedelta(minutes=30)


class ProcessGroupInfo(NamedTuple):
    """This process's position in the process group."""

    rank: int = 0
    world_size: int = 1
    colocated_count: int = 1


_group_info = ProcessGroupInfo()


def get_rank() -> int:
    """Return this process's rank. Rank 0 writes files and prints."""
    return _group_info.rank


def get_world_size() -> int:
    """Return the number of ranks."""
    return _group_info.world_size


def get_shard_slice(count: int) -> slice:
    """Return this rank's shard of `count` items. Shards are in rank order, and may be empty."""
    return slice(
        count * get_rank() // get_world_size(), count * (get_rank() + 1) // get_world_size()
    )


def count_colocated_ranks() -> int:
    """Count the ranks, including this one, with the same host and CPU affinity."""
    return _group_info.colocated_count


def get_thread_count() -> int:
    """Return the core count divided among the colocated ranks."""
    return get_core_count(shared_by=count_colocated_ranks())


@contextmanager
def joined(device: str = "auto") -> Iterator[None]:
    """Join the process group of torchrun's environment, with gloo, and on CUDA with NCCL.

    Within the block, the device ``cuda`` is the GPU of this process's ``LOCAL_RANK``.
    """
    global _group_info
    if get_world_size() > 1 or os.environ.get("WORLD_SIZE", "1") == "1" or "RANK" not in os.environ:
        yield
        return
    import torch
    import torch.distributed as dist
    from threadpoolctl import threadpool_limits
    from torch.distributed.rendezvous import rendezvous

    from encoders.torch_state import limit_torch_threads

    backend = "gloo"
    if device != "cpu" and torch.cuda.is_available():
        _select_gpu(device)
        backend = "cpu:gloo,cuda:nccl"
    try:
        store, rank, world_size = next(rendezvous("env://", timeout=RENDEZVOUS_TIMEOUT))
        dist.init_process_group(
            backend, timeout=COLLECTIVE_TIMEOUT, store=store, rank=rank, world_size=world_size
        )
    except (ValueError, RuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise TrainingError(
            f"The rendezvous of the ranks failed ({reason}). Launch each with torchrun, "
            "or unset WORLD_SIZE to train in one process."
        ) from error
    try:
        _group_info = ProcessGroupInfo(rank, world_size)
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        colocated_count = _compare_across_ranks(
            {"cores": (socket.gethostname(), sorted(cores))}
        ).sum()
        _group_info = _group_info._replace(colocated_count=int(colocated_count))
        with limit_torch_threads(get_thread_count()), threadpool_limits(get_thread_count()):
            yield
    finally:
        _group_info = ProcessGroupInfo()
        dist.destroy_process_group()


@contextmanager
def suspend_process_group() -> Iterator[None]:
    """Use a world size of 1 within the block, for work that involves no other rank."""
    global _group_info
    saved_info, _group_info = _group_info, ProcessGroupInfo()
    try:
        yield
    finally:
        _group_info = saved_info


def all_gather_arrays(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Return every rank's `array`, in rank order.

    The arrays must have the same dtype and number of dimensions, but may differ in shape.
    """
    if get_world_size() == 1:
        return [array]
    import torch
    import torch.distributed as dist

    shapes = [torch.zeros(array.ndim, dtype=torch.int64) for _ in range(get_world_size())]
    with _translate_collective_errors():
        dist.all_gather(shapes, torch.tensor(array.shape))
    return [
        broadcast_array(
            array if source == get_rank() else np.empty(shape.tolist(), array.dtype), source
        )
        for source, shape in enumerate(shapes)
    ]


def broadcast_array(array: NDArray[Any], source: int = 0) -> NDArray[Any]:
    """Return the `array` of rank `source`. Other ranks pass any array of its shape and dtype."""
    if get_world_size() == 1 or not array.size:
        return array
    import torch
    import torch.distributed as dist

    array = np.require(array, requirements=["C", "W"])
    with _translate_collective_errors():
        dist.broadcast(torch.from_numpy(array.reshape(-1).view(np.uint8)), source)
    return array


def all_reduce_sum(values: NDArray[Any] | Tensor) -> None:
    """Replace a contiguous array or tensor with its sum over the ranks."""
    if get_world_size() > 1 and len(values):
        import torch
        import torch.distributed as dist

        tensor = torch.as_tensor(values)
        buffer = tensor.cpu() if tensor.is_mps else tensor  # no backend supports MPS
        with _translate_collective_errors():
            dist.all_reduce(buffer)
        tensor.copy_(buffer)


def all_reduce_scalar(value: float) -> float:
    """Return the sum of `value` over all ranks."""
    all_reduce_sum(total := np.array([value], np.float64))
    return float(total[0])


def require_equal_across_ranks(values: Mapping[str, object]) -> None:
    """Raise `InputError` if the ranks differ in the repr of any of the named `values`."""
    is_equal = _compare_across_ranks(values)
    for name, is_rank_equal in zip(values, is_equal.T, strict=True):
        if not is_rank_equal.all():
            raise InputError(
                f"Ranks {get_rank()} and {is_rank_equal.argmin()} differ in {name}. "
                "Give every rank the same graph, options and version of mooc-kg."
            )


def _compare_across_ranks(values: Mapping[str, object]) -> NDArray[np.bool_]:
    """Return whether each rank's values equal this rank's: shape (world size, len(values))."""
    digests = b"".join(
        hashlib.sha256(repr(value).encode()).digest()[:8] for value in values.values()
    )
    local_digests = np.frombuffer(digests, np.int64)
    return np.stack(all_gather_arrays(local_digests)) == local_digests


def _select_gpu(device: str) -> None:
    import torch

    index_text = device.partition(":")[2]
    gpu_index = int(index_text if index_text.isdecimal() else os.environ.get("LOCAL_RANK", 0))
    if gpu_index >= (gpu_count := torch.cuda.device_count()):
        raise InputError(
            f"Rank {os.environ['RANK']} needs GPU {gpu_index}, but the GPU count is {gpu_count}. "
            f"Launch at most {gpu_count} ranks per machine, or use the device 'cpu'."
        )
    torch.cuda.set_device(gpu_index)


@contextmanager
def _translate_collective_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo has no error type for a lost peer
        raise TrainingError(
            f"Rank {get_rank()} lost the connection to another rank, which has terminated "
            "or is unreachable. Launch the job again to resume from its last checkpoint."
        ) from error
