"""The training loop of every model. It can stop after any step and resume from there."""

from typing import Protocol

from encoders.checkpoint import Checkpoint, CheckpointState
from kg.utils.arrays import Ints
from kg.utils.progress import Progress

_PROGRESS_TICKS_PER_EPOCH = 1000


class TrainingLoop(Protocol):
    """A model in training. Between steps, its state is the same on every rank."""

    def plan_epoch(self, epoch: int) -> list[Ints]:
        """Return the input of each step of `epoch`, which counts from 1."""

    def run_step(self, work: Ints) -> None:
        """Run one step on an item of `plan_epoch`."""

    def end_epoch(self, epoch: int) -> bool:
        """Finish `epoch`, and return whether training continues."""

    def state_dict(self) -> CheckpointState:
        """Return all state that steps and epochs modify."""

    def load_state_dict(self, state: CheckpointState) -> None:
        """Restore a result of `state_dict`."""


def run_epochs(
    loop: TrainingLoop,
    epochs: int,
    progress: Progress,
    checkpoint: Checkpoint | None,
    stage: str,
    label: str = "Training",
) -> None:
    """Train for up to `epochs`, resuming from `checkpoint` if it holds a state for `stage`."""
    epoch, step_index = 1, 0
    steps: list[Ints] = []
    if checkpoint and (saved_state := checkpoint.load_state(stage)):
        loop.load_state_dict(saved_state.pop("loop"))
        epoch, step_index, steps = (
            saved_state["epoch"],
            saved_state["step_index"],
            saved_state["steps"],
        )

    def get_state() -> CheckpointState:
        return {"epoch": epoch, "step_index": step_index, "steps": steps, "loop": loop.state_dict()}

    while epoch <= epochs:
        steps = steps or loop.plan_epoch(epoch)
        while step_index < len(steps):
            progress(
                label,
                int(_PROGRESS_TICKS_PER_EPOCH * (epoch - 1 + step_index / len(steps))),
                _PROGRESS_TICKS_PER_EPOCH * epochs,
            )
            loop.run_step(steps[step_index])
            step_index += 1
            if checkpoint:
                checkpoint.save_if_due(stage, get_state)
        if not loop.end_epoch(epoch):
            break
        epoch, step_index, steps = epoch + 1, 0, []
    progress(label, 1, 1)
