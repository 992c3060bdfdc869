"""The history, time limit, remaining time and callback of a link model's training run."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from math import ceil, inf
from time import monotonic
from typing import Any

from encoders import distributed
from encoders.links.monitoring_config import MonitoringConfig
from kg.training_history import EpochCallback, EpochRecord
from kg.utils.progress import Progress, ignore_progress, report_status

_TUNING_TIME_FRACTION = 0.25  # of `max_seconds`
_FINE_TUNING_TIME_RATIO = 0.3  # to the time of the training epochs


class TrainingMonitor:
    """Observes one run. Every rank must make the same calls, and gets the same decisions.

    `records` holds the history as JSON values, and is extended in place. If it is part of a
    checkpoint's metadata, a resumed run continues its history and its clock.
    """

    def __init__(
        self,
        config: MonitoringConfig | None = None,
        callback: EpochCallback | None = None,
        progress: Progress = ignore_progress,
        records: list[dict[str, Any]] | None = None,
        has_fine_tuning: bool = False,
    ) -> None:
        self.config = config or MonitoringConfig()
        self._callback, self._progress = callback, progress
        self._records = [] if records is None else records
        self._max_seconds = inf if self.config.max_seconds is None else self.config.max_seconds
        self._fine_tuning_ratio = _FINE_TUNING_TIME_RATIO * has_fine_tuning
        self._start_time = monotonic() - (self._records[-1]["seconds"] if self._records else 0)
        self.has_timed_out = False
        self.start_stage()

    def start_stage(self, is_fine_tuning: bool = False) -> None:
        """Restart the measurement of the time per epoch."""
        self._is_fine_tuning = is_fine_tuning
        self._epoch_end_times = [monotonic()]

    def get_history(self) -> tuple[EpochRecord, ...]:
        """Return the record of each finished epoch."""
        return tuple(EpochRecord(**record) for record in self._records)

    def create_tuning_monitor(self) -> TrainingMonitor:
        """Return a silent monitor whose time limit is the tuning runs' part of this one's."""
        return TrainingMonitor(MonitoringConfig(_TUNING_TIME_FRACTION * self._max_seconds))

    def check_time_limit(self, epoch: int) -> bool:
        """Return whether one more epoch, and the fine-tuning, would exceed the time limit."""
        if self._is_fine_tuning or self._max_seconds == inf:
            return False
        seconds = self._estimate_seconds(epoch, epoch + 1, self._measure_epoch_seconds())
        self.has_timed_out = _is_true_on_any_rank(seconds > self._get_seconds_to_limit())
        return self.has_timed_out

    def record_epoch(
        self, epoch: int, loss: float, valid_mrr: float | None, last_epoch_bounds: tuple[int, int]
    ) -> bool:
        """Record and report `epoch` of the current stage; return whether the callback stops it.

        `last_epoch_bounds` are the earliest and the latest epoch at which the stage can end.
        """
        seconds = monotonic() - self._start_time
        record = EpochRecord(len(self._records) + 1, loss, valid_mrr, seconds, self._is_fine_tuning)
        self._records.append(asdict(record))
        report_status(self._progress, self._create_status(epoch, last_epoch_bounds))
        self._epoch_end_times.append(monotonic())
        is_stopped = _is_true_on_any_rank(bool(self._callback and self._callback(record)))
        return is_stopped and not self._is_fine_tuning

    def _create_status(self, epoch: int, last_epoch_bounds: tuple[int, int]) -> Callable[[], str]:
        """Return a function that formats the status, with a time left that counts down."""
        parts = [f"epoch {epoch}", f"loss {self._records[-1]['loss']:.3f}"]
        if not self._is_fine_tuning:
            mrrs = (record["valid_mrr"] for record in reversed(self._records))
            if mrr := next(filter(None, mrrs), None):
                parts.append(f"valid MRR {mrr:.3f}")
        epoch_seconds = self._measure_epoch_seconds()
        limit = inf if self._is_fine_tuning else max(self._get_seconds_to_limit(), 0)
        end_times = [
            monotonic() + min(self._estimate_seconds(epoch, last_epoch, epoch_seconds), limit)
            for last_epoch in last_epoch_bounds
        ]

        def format_status() -> str:
            now = monotonic()
            bounds = dict.fromkeys(_format_duration(max(time - now, 0)) for time in end_times)
            return ", ".join([*parts, f"{' to '.join(bounds)} left"])

        return format_status

    def _measure_epoch_seconds(self) -> float:
        """Return the mean time of an epoch. The first includes compilation, so it is dropped."""
        first_index = min(1, len(self._epoch_end_times) - 1)
        epoch_count = len(self._epoch_end_times) - first_index
        return (monotonic() - self._epoch_end_times[first_index]) / epoch_count

    def _estimate_seconds(self, epoch: int, last_epoch: int, epoch_seconds: float) -> float:
        """Estimate the time from `epoch` to the end of the run, if it trains to `last_epoch`."""
        ratio = 0 if self._is_fine_tuning else self._fine_tuning_ratio
        fine_tuning_epochs = ceil(ratio * last_epoch)
        return (last_epoch - epoch + fine_tuning_epochs) * epoch_seconds

    def _get_seconds_to_limit(self) -> float:
        return self._max_seconds - (monotonic() - self._start_time)


def _is_true_on_any_rank(value: bool) -> bool:
    return distributed.all_reduce_scalar(value) > 0


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
