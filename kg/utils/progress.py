"""The progress callback of long-running functions."""

from collections.abc import Callable

# Called with a step's name, its completed count and its total count.
type Progress = Callable[[str, int, int], None]


def ignore_progress(step: str, done: int, total: int) -> None:
    """Discard a progress update."""


def report_status(progress: Progress, get_status: Callable[[], str]) -> None:
    """Pass `get_status` to the method ``set_status`` of `progress`, if it has one."""
    if set_status := getattr(progress, "set_status", None):
        set_status(get_status)
