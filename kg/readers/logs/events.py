"""The data model that all log readers share: learners, items and view events."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from kg.diagnostics import SkipReport
from kg.errors import InputError
from kg.readers.logs.streams import LogStream
from kg.readers.times.timestamps import (
    InvalidTimestampError,
    TimestampError,
    Timestamps,
    parse_timestamps,
)

SKIP_NOT_A_VIEW = "of another kind than viewing"
SKIP_NO_LEARNER = "with no learner"
SKIP_NO_TIME = "with no readable time"

_TIMES_PER_CHUNK = 2**14


class LogItem(NamedTuple):
    """An item that learners view, with every identifier by which it may match a lecture."""

    id: str
    keys: tuple[str, ...] = ()  # globally unique identifiers
    names: tuple[str, ...] = ()  # short ids, unique only within a course or table
    titles: tuple[str, ...] = ()
    course: str = ""
    is_content: bool = True  # teaching material; only such items are named or become lectures
    parent: LogItem | None = None
    namespace: str = ""  # lectures with a key of this prefix match by key, not by `names`
    id_kind: str = ""  # the id space of a numeric name: video 5 is not page 5
    is_part_of_parent: bool = False  # if so, the parent is the lecture in a build from logs alone


class Learner(NamedTuple):
    """One person. `identity` joins logs; output shows `display_id`, and `qualifier` if needed."""

    identity: str
    display_id: str
    qualifier: str = ""
    aliases: tuple[str, ...] = ()  # other keys under which `EventLog.staff` may list this person


class EventLog:
    """The view events of one file, stored by column."""

    def __init__(self, name: str, log_format: LogFormat) -> None:
        self.name = name
        self.format = log_format
        self.skip_report = SkipReport(name)
        self.event_count = 0  # of any kind
        self.learners: dict[Learner, int] = {}
        self.items: dict[LogItem, int] = {}
        self.personal_names: set[str] = set()  # other names and addresses of learners
        self.voided_ids: set[int] = set()
        self.staff: set[tuple[str, str]] = set()  # identity or alias, and course or "" for all
        self.timestamps = Timestamps(np.zeros(0))  # set by `parse_times`
        self._time_cells = pl.Series(dtype=pl.String)
        self._pending_times: list[str] = []
        self._rows = array("I")
        self._learners, self._items = array("i"), array("i")
        self._is_open_event, self._ids = array("b"), array("q")

    def add_view(
        self,
        learner: Learner,
        item: LogItem,
        time: str,
        row: int,
        is_open_event: bool,
        event_id: int = 0,
    ) -> None:
        """Record a view. An event that is no open event, such as a pause, only implies a view."""
        self._learners.append(self.learners.setdefault(learner, len(self.learners)))
        self._items.append(self.items.setdefault(item, len(self.items)))
        self._pending_times.append(time)
        if len(self._pending_times) == _TIMES_PER_CHUNK:
            self._flush_times()
        self._rows.append(row)
        self._is_open_event.append(is_open_event)
        self._ids.append(event_id)

    def add_staff(self, key: str, course: str) -> None:
        """Record that the person with the identity or alias `key` is staff of `course`."""
        self.staff.add((key, normalize_course_key(course)))

    def parse_times(self, date_order: str = "") -> None:
        """Parse the views' times. `date_order` applies if it fits them."""
        self._flush_times()
        try:
            self.timestamps = parse_timestamps(
                self._time_cells,
                np.asarray(self._learners),
                allow_invalid=not self.format.is_report,
                expect_sorted=self.format.is_report,
                date_order=date_order,
            )
        except TimestampError as error:
            unit = "row" if self.format.is_report else "event"
            problem = error.describe(self._time_cells)
            if isinstance(error, InvalidTimestampError):  # the cell may be a name or an address
                problem = str(error).replace(" {}", "")
            raise InputError(f"{self.name}, {unit} {self._rows[error.index]}: {problem}") from None

    def _flush_times(self) -> None:
        self._time_cells.append(pl.Series(self._pending_times, dtype=pl.String))
        self._pending_times.clear()

    def merge_learners(self, get_canonical: Callable[[Learner], Learner]) -> None:
        """Replace each learner with `get_canonical(learner)` in all views."""
        merged: dict[Learner, int] = {}
        new_indices = [
            merged.setdefault(get_canonical(learner), len(merged)) for learner in self.learners
        ]
        self.learners, self._learners = (
            merged,
            array("i", map(new_indices.__getitem__, self._learners)),
        )

    def record_skip(self, reason: str, count: int = 1) -> None:
        """Count `count` events as skipped for `reason`."""
        self.skip_report.record_skip("event", reason, count=count)

    def to_frame(self) -> pl.DataFrame:
        """Return the views with learner and item indices, oldest first among equal times."""
        frame = pl.DataFrame(
            {
                "learner": np.asarray(self._learners),
                "item": np.asarray(self._items),
                "time": self.timestamps.seconds,
                "is_open_event": np.asarray(self._is_open_event).astype(bool),
                "id": np.asarray(self._ids),
            }
        )
        return frame.reverse() if self.timestamps.is_descending else frame


@dataclass(frozen=True)
class LogFormat:
    """A log format's display name, detector and reader."""

    name: str
    detect: Callable[[LogStream], bool]
    read: Callable[[LogStream, EventLog], None]
    is_report: bool = False  # a table sorted by time, with dates in the exporting user's locale


def normalize_course_key(course: str) -> str:
    """Return one spelling for a course's Open edX key, its legacy key and its URL."""
    return course.casefold().rpartition("course-v1:")[2].replace("/", "+")
