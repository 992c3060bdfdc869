"""Context managers for torch's global state, and optimizer checkpointing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from encoders.hardware import copy_into


@contextmanager
def fork_seeded_rng(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator within the block, and restore its state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def limit_torch_threads(thread_count: int) -> Iterator[None]:
    """Use `thread_count` intra-op threads within the block.

    A small model gains nothing from a second thread, and is much slower if its core is busy.
    """
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def get_optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """Return the parameters that `optimizer` trains, and its moment estimates."""
    return {"weights": list_parameters(optimizer), "moments": optimizer.state_dict()["state"]}


def load_optimizer_state(optimizer: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """Restore a result of `get_optimizer_state` from a checkpoint: arrays with string keys."""
    copy_into(list_parameters(optimizer), state["weights"])
    moments = {
        int(index): {name: torch.tensor(values) for name, values in weight_moments.items()}
        for index, weight_moments in state["moments"].items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def list_parameters(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    """Return the parameters of all of the optimizer's groups."""
    return [weight for group in optimizer.param_groups for weight in group["params"]]
