"""MOOCCube's activity records as histories of lecture indices."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

import numpy as np
import polars as pl

from kg.errors import InputError
from kg.readers.tabular.views import collapse_repeated_views
from kg.readers.times.timestamps import TimestampError, parse_timestamps, sort_within_groups
from kg.views import Views

RawView = tuple[str | None, str, str | float | None]  # course id, video id, start time

_LEARNERS_PER_BATCH = 2000


def build_views(
    histories: Iterable[tuple[str, list[RawView]]],
    candidates: Mapping[str, Sequence[int]],
    course_ids: Sequence[str],
) -> tuple[Views, int]:
    """Return the histories sorted by time, and the count of views of unknown videos.

    `histories` holds each learner's location in the file and views. `candidates` maps a video id
    to the indices of the lectures that show it, and `course_ids` gives each lecture's course.
    """
    parts, skipped_count = [Views()], 0
    for batch in batched(histories, _LEARNERS_PER_BATCH, strict=False):
        locations: list[str] = []
        lengths: list[int] = []
        lectures: list[int] = []
        times: list[str] = []
        for location, views in batch:
            known_views = [view for view in views if view[1] in candidates]
            skipped_count += len(views) - len(known_views)
            if known_views:
                locations.append(location)
                lengths.append(len(known_views))
                lectures += _select_lectures(known_views, candidates, course_ids)
                times += ["" if time is None else str(time) for _, _, time in known_views]
        learners = np.repeat(np.arange(len(lengths)), lengths)
        cells = pl.Series(times, dtype=pl.String)
        has_time = (cells != "").to_numpy()
        cells, timed_learners = cells.filter(has_time), learners[has_time]
        seconds = np.full(len(learners), -np.inf)
        try:
            seconds[has_time] = parse_timestamps(cells, timed_learners).seconds
        except TimestampError as error:
            location = locations[timed_learners[error.index]]
            raise InputError(f"{location}: {error.describe(cells)}") from error
        order = sort_within_groups(learners, seconds)
        parts.append(collapse_repeated_views(learners, np.array(lectures, np.int32)[order]))
    return Views.concatenate(parts), skipped_count


def _select_lectures(
    views: Sequence[RawView], candidates: Mapping[str, Sequence[int]], course_ids: Sequence[str]
) -> list[int]:
    """Resolve a shared video by the view's course, else by the course that fits the most views."""
    options = [candidates[video_id] for _, video_id, _ in views]
    if max(map(len, options)) == 1:
        return [indices[0] for indices in options]
    lectures = []
    view_counts: Counter[str] = Counter()
    for (course_id, _, _), indices in zip(views, options, strict=True):
        for index in indices:
            if course_ids[index] == course_id or len(indices) == 1:
                break
        else:
            view_counts = view_counts or Counter(
                course_ids[i] for indices in options for i in indices
            )
            index = max(indices, key=lambda index: view_counts[course_ids[index]])
        lectures.append(index)
    return lectures
