"""Thread counts, device selection, and copies between arrays and tensors."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kg.errors import InputError, TrainingError


def get_requested_device(name: str) -> str:
    """Return `name`, or for ``auto`` the value of ``KG_DEVICE`` if that is set."""
    return (os.environ.get("KG_DEVICE") or name) if name == "auto" else name


def select_torch_device(name: str = "auto") -> str:
    """Resolve ``auto`` to CUDA, MPS or the CPU, or validate the device `name`."""
    if (name := get_requested_device(name)) == "cpu":
        return name
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=name)
        probe.cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"The device {name!r} is not available. Use auto or cpu, also in KG_DEVICE."
        ) from error
    # Include the index: in other threads, plain "cuda" means GPU 0 and not this rank's GPU.
    return str(probe.device) if name == "cuda" else name


def select_engine_device(name: str = "auto") -> str:
    """Select the device for edge training and ranking: ``auto`` is CUDA, or else the CPU kernel."""
    if (name := get_requested_device(name)) != "auto":
        return select_torch_device(name)
    # Importing torch takes longer than training a small graph, so first look for a driver.
    if "torch" not in sys.modules and not shutil.which("nvidia-smi"):
        return "cpu"
    return device if (device := select_torch_device()).startswith("cuda") else "cpu"


def has_bfloat16(device: str) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulation is slower than float32."""
    import torch

    if device.startswith("cuda"):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def to_numpy(values: Any) -> NDArray[Any]:
    """Convert an array or tensor to an array. Only a GPU tensor is copied."""
    return values if isinstance(values, np.ndarray) else values.detach().cpu().numpy()


def copy_into(targets: Iterable[Any], arrays: Iterable[NDArray[Any]]) -> None:
    """Copy each of `arrays` into the corresponding array or tensor of `targets`."""
    for target, values in zip(targets, arrays, strict=True):
        if isinstance(target, np.ndarray):
            target[...] = values
        else:
            import torch

            target.detach().copy_(torch.from_numpy(values))


@contextmanager
def translate_gpu_memory_errors() -> Iterator[None]:
    """Convert torch's `OutOfMemoryError` into a `TrainingError`."""
    try:
        yield
    except RuntimeError as error:
        if "torch" in sys.modules and isinstance(error, sys.modules["torch"].OutOfMemoryError):
            raise TrainingError(
                'The GPU ran out of memory. To use the CPU, set CUDA_VISIBLE_DEVICES="".'
            ) from error
        raise
