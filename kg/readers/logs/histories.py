"""Merging of the events of several logs into one viewing history per learner."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

import numpy as np
import polars as pl

from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.io.files import File
from kg.readers.logs.events import (
    SKIP_NO_TIME,
    EventLog,
    Learner,
    LogFormat,
    LogItem,
    normalize_course_key,
)
from kg.readers.logs.join import AMBIGUOUS, UNKNOWN, LectureResolver
from kg.readers.logs.registry import read_log
from kg.readers.tabular.views import collapse_repeated_views
from kg.readers.times.timestamps import DAY, YEAR, find_year_start
from kg.utils.text import format_count
from kg.views import Views

_YEAR_ROLLOVER_SECONDS = 120 * DAY  # a backward step this long starts a new year
_MIN_VIEWERS_TO_NAME_ITEM = 3
_PERSONAL_ADDRESS = re.compile(
    r"[\w.-]@[\w-]+\.[a-z]{2,}(?![\w-])|/(users?|u|learners?|students?)/[^/]"
)
_MAX_NAME_WORDS = 8
_ACCOUNT_ID = re.compile(r"(?=.*\d)(?=.*\D).{6,}|\d{6,}")


class LogCollection:
    """Logs that are read together, because learners and voiding statements span files."""

    def __init__(self, files: Mapping[File, LogFormat]) -> None:
        self.logs = [read_log(file, log_format) for file, log_format in files.items()]
        self.identities = IdentityIndex(self.logs)
        for log_number, log in enumerate(self.logs, 1):
            # A single learner's export is often named after that learner.
            owner_ids = (
                [learner.display_id for learner in log.learners] if len(log.learners) == 1 else []
            )
            if self.identities.contains_identity(log.name, owner_ids):
                log.name = log.skip_report.source = f"log {log_number}"
        other_count = len(files) - 1
        self.name = self.logs[0].name + (
            f" and {format_count(other_count, 'other log')}" if other_count else ""
        )
        voided = pl.Series([id_ for log in self.logs for id_ in log.voided_ids], dtype=pl.Int64)
        staff = defaultdict(set)
        for key, course in (entry for log in self.logs for entry in log.staff):
            staff[key].add(course)
        _parse_times(self.logs)
        frames, frames_with_staff = [], []
        for log in self.logs:
            frame = log.to_frame()
            for reason, is_skipped in (
                (SKIP_NO_TIME, pl.col("time").is_nan()),
                ("voided later", pl.col("id").is_in(voided.implode())),
            ):
                view_count, frame = len(frame), frame.filter(~is_skipped)
                log.record_skip(reason, view_count - len(frame))
            frames_with_staff.append(frame.drop("id"))
            frames.append(_remove_staff(log, frames_with_staff[-1], staff))
        self.frames = _assign_years(self.logs, frames)
        # A title that only staff have seen may be hidden from learners. A log of ids reveals none.
        self.outline_frames = [
            frame if any(item.titles for item in log.items) else with_staff
            for log, frame, with_staff in zip(
                self.logs, self.frames, frames_with_staff, strict=True
            )
        ]

    def build_views(self, resolver: LectureResolver) -> tuple[list[str], Views, Diagnostics]:
        """Return the learners' display ids, their histories, and anonymous diagnostics."""
        learners = {learner.identity: learner for log in self.logs for learner in log.learners}
        learner_indices = {identity: index for index, identity in enumerate(learners)}
        frames, diagnostics = [], Diagnostics()
        for log, frame in zip(self.logs, self.frames, strict=True):
            items = list(log.items)
            global_indices = [learner_indices[learner.identity] for learner in log.learners]
            frame = frame.with_columns(
                learner=pl.Series(global_indices, dtype=pl.Int32).gather(frame["learner"]),
                lecture=pl.Series(resolver.resolve_items(items), dtype=pl.Int32).gather(
                    frame["item"]
                ),
            )
            _record_unmatched_items(log, items, frame, self.identities)
            frame = frame.filter(pl.col("lecture") >= 0).drop("item")
            frames.append(
                frame.with_columns(
                    occurrence=pl.int_range(pl.len()).over("learner", "lecture", "time")
                )
            )
            diagnostics.report_read(
                log.name,
                f"{log.format.name}: {len(frame):,} of "
                f"{format_count(log.event_count, 'event')} matched a lecture",
            )
            diagnostics.extend(log.skip_report)
        events = pl.concat(frames)
        if events.is_empty():
            skipped = "; ".join(entry.text for entry in diagnostics[:8] if entry.kind != "read")
            raise InputError(
                f"{self.name}: no event is a view of one of the lectures ({skipped}). Add the "
                "log's course, use the platform's ids or titles for the lectures, "
                "or remove the log."
            )
        events = _order_events(events)
        present_indices, row_learners = np.unique(events["learner"].to_numpy(), return_inverse=True)
        all_learners = list(learners.values())
        views = collapse_repeated_views(row_learners, events["lecture"].to_numpy())
        return (
            _format_learner_ids([all_learners[index] for index in present_indices]),
            views,
            diagnostics,
        )


def _parse_times(logs: Sequence[EventLog]) -> None:
    """Parse each log's times. A log with ambiguous dates follows the date order of the others."""
    for log in logs:
        with suppress(InputError):  # raised again below unless another log resolves it
            log.parse_times()
    date_orders = {log.timestamps.date_order for log in logs} - {""}
    shared_order = date_orders.pop() if len(date_orders) == 1 else ""
    for log in logs:
        has_failed = not len(log.timestamps.seconds)
        if has_failed or (shared_order and not log.timestamps.date_order):
            log.parse_times(shared_order)


def _remove_staff(
    log: EventLog, frame: pl.DataFrame, staff: Mapping[str, set[str]]
) -> pl.DataFrame:
    """Drop and count the views by staff. `staff` maps an identity or alias to its courses."""
    staff_courses = {
        index: courses
        for learner, index in log.learners.items()
        for keys in [(learner.identity, *learner.aliases)]
        if (courses := {course for key in keys for course in staff.get(key, ())})
    }
    if not staff_courses:
        return frame
    item_courses = [normalize_course_key(item.course) for item in log.items]
    pairs = frame.select("learner", "item").filter(pl.col("learner").is_in(list(staff_courses)))
    pairs = pairs.unique()
    is_staff = [
        not item_courses[item] or not staff_courses[learner].isdisjoint(("", item_courses[item]))
        for learner, item in pairs.iter_rows()
    ]
    pairs = pairs.filter(pl.Series(is_staff, dtype=pl.Boolean))
    remaining = frame.join(pairs, on=pairs.columns, how="anti", maintain_order="left")
    staff_count = format_count(pairs["learner"].n_unique(), "staff member")
    log.record_skip(f"by {staff_count}", len(frame) - len(remaining))
    return remaining


def _order_events(events: pl.DataFrame) -> pl.DataFrame:
    """Sort views by learner and time, and deduplicate events in overlapping logs."""
    events = events.unique(
        ["learner", "lecture", "time", "is_open_event", "occurrence"], maintain_order=True
    )
    events = events.sort("learner", "time", maintain_order=True)
    # A tab that is left open pauses or ends long after the learner has moved on.
    has_no_open_event = ~pl.col("is_open_event").any().over("learner", "lecture")
    is_first = pl.struct("learner", "lecture").is_first_distinct()
    return events.filter(pl.col("is_open_event") | (has_no_open_event & is_first))


def _assign_years(logs: Sequence[EventLog], frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Unwrap dates without a year, which starts after the longest gap between events."""
    yearless = [
        index
        for index, log in enumerate(logs)
        if not log.timestamps.has_years and len(frames[index])
    ]
    if not yearless:
        return frames
    start = find_year_start(
        np.concatenate([frames[index]["time"].to_numpy() for index in yearless])
    )
    for index in yearless:
        frames[index] = frames[index].with_columns((pl.col("time") - start) % YEAR)
        if logs[index].timestamps.is_sorted:
            rollovers = (
                (pl.col("time").diff() < -_YEAR_ROLLOVER_SECONDS)
                .fill_null(False)
                .cum_sum()
                .over("learner")
            )
            frames[index] = frames[index].with_columns(
                pl.col("time") + rollovers.cast(pl.Float64) * YEAR
            )
    return frames


def _record_unmatched_items(
    log: EventLog, items: Sequence[LogItem], frame: pl.DataFrame, identities: IdentityIndex
) -> None:
    reasons = {UNKNOWN: "on items that are no lecture", AMBIGUOUS: "fitting several lectures"}
    unmatched = frame.filter(pl.col("lecture") < 0).group_by("item", "lecture")
    counts = unmatched.agg(pl.len(), pl.n_unique("learner")).sort("len", "item", descending=True)
    for index, outcome, count, viewer_count in counts.iter_rows():
        item = items[index]
        name = (item.titles or (item.id,))[0]
        # An item with few viewers may identify one of them.
        is_safe = (
            item.is_content
            and viewer_count >= _MIN_VIEWERS_TO_NAME_ITEM
            and not identities.contains_identity(name)
        )
        log.skip_report.record_skip("event", reasons[outcome], name if is_safe else "", count)


def _format_learner_ids(learners: Sequence[Learner]) -> list[str]:
    id_counts = Counter(learner.display_id for learner in learners)
    return [
        f"{learner.display_id} ({learner.qualifier})"
        if id_counts[learner.display_id] > 1 and learner.qualifier
        else learner.display_id
        for learner in learners
    ]


class IdentityIndex:
    """The personal names, addresses and account ids that occur in `logs`."""

    def __init__(self, logs: Iterable[EventLog]) -> None:
        self._names = {
            words
            for log in logs
            for name in (*log.personal_names, *(learner.display_id for learner in log.learners))
            if len(words := _split_words(name)) > 1 or (words and _ACCOUNT_ID.fullmatch(words[0]))
        }

    def contains_identity(self, text: str, viewers: Collection[str] = ()) -> bool:
        """Return whether `text` identifies a learner.

        A name of one plain word, such as "python", counts only if it is in `viewers`.
        """
        words = _split_words(text)
        viewer_names = {name for name in map(_split_words, viewers) if len("".join(name)) > 2}
        ngrams = {
            words[start : start + length]
            for start in range(len(words))
            for length in range(1, _MAX_NAME_WORDS + 1)
        }
        is_address = bool(_PERSONAL_ADDRESS.search(unquote(text).lower().replace("block@", "")))
        return is_address or not (
            ngrams.isdisjoint(self._names) and ngrams.isdisjoint(viewer_names)
        )


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", unquote(text).casefold()))
