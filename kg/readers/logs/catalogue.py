"""The build steps that add logged views, and lectures if no source has any, to a catalogue."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from kg.catalogue import Catalogue
from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.readers.logs.events import EventLog, LogItem
from kg.readers.logs.histories import LogCollection
from kg.readers.logs.join import LectureResolver
from kg.readers.tabular.sheets import Sheet
from kg.readers.tabular.source_tables import SourceTables
from kg.views import Views


def add_logged_lectures(
    parts: Sequence[SourceTables], logs: LogCollection | None
) -> list[SourceTables]:
    """Return `parts`, plus lectures derived from `logs` if no part has a lectures table."""
    if logs is None or any(part.get_sheets("lectures") for part in parts):
        return list(parts)
    return [*parts, _derive_lectures(logs)]


_MAX_IDENTIFYING_VIEWERS = 2


def add_logged_views(catalogue: Catalogue, logs: LogCollection | None) -> Catalogue:
    """Add the views in `logs`, and store the lectures' platform keys for joining later logs."""
    keys = [
        [key for key in keys if key != id_]
        for id_, keys in zip(catalogue.lectures.ids, catalogue.lecture_keys, strict=True)
    ]
    curriculum = replace(catalogue.curriculum, lecture_keys=keys if any(keys) else [])
    if not logs:
        return replace(catalogue, curriculum=curriculum)
    _, views, diagnostics = logs.build_views(
        LectureResolver(catalogue.lectures, catalogue.courses, curriculum)
    )
    views = Views.concatenate([curriculum.views, views])
    return replace(
        catalogue,
        curriculum=replace(curriculum, views=views),
        diagnostics=[*catalogue.diagnostics, *diagnostics],
    )


def _derive_lectures(logs: LogCollection) -> SourceTables:
    """Make a lecture of each content item, ordered by the time of learners' first views."""
    identities = logs.identities
    item_stats = list(_iterate_item_stats(logs.logs, logs.outline_frames))
    parents = {
        item.id: item.parent
        for item, *_ in item_stats
        if item.is_part_of_parent and item.parent and item.parent.is_content
    }
    rows, withheld_ids = [], set()
    for item, median_time, count, viewers in item_stats:
        lecture = parents.get(item.id, item)
        if identities.contains_identity(lecture.id, viewers):
            withheld_ids.add(lecture.id)
        elif lecture.is_content:
            titles = [
                title
                for title in lecture.titles
                if not identities.contains_identity(title, viewers)
            ]
            keys = [
                key
                for key in (*lecture.keys, *item.keys)
                if not identities.contains_identity(key, viewers)
            ]
            course = "" if identities.contains_identity(lecture.course) else lecture.course
            rows.append(
                {
                    "id": lecture.id,
                    "course": course or None,
                    "title": titles[0] if titles else None,
                    "name": (lecture.names or (lecture.id,))[0] or lecture.id,
                    "keys": keys,
                    "time": median_time * count,
                    "count": count,
                }
            )
    if not rows:
        raise InputError(
            f"{logs.name}: holds no view of a video, page or file to make a lecture of. "
            "Give a course export or a lectures table with it."
        )
    lectures = (
        pl.DataFrame(rows, infer_schema_length=None)
        .group_by("id")
        .agg(
            pl.col("course", "title", "name").cast(pl.String).drop_nulls().first(),
            pl.col("keys").cast(pl.List(pl.String)).list.explode().drop_nulls().unique().sort(),
            time=pl.sum("time") / pl.sum("count"),
        )
        .with_columns(pl.col("course").fill_null("course"), title=pl.coalesce("title", "name"))
        .sort("course", "time", "id")
        .drop("time", "name")
        .with_row_index("row", 1)
    )
    diagnostics = Diagnostics()
    diagnostics.report_doubtful(
        logs.name,
        "no source has lectures, so the items viewed are the lectures, in the order "
        "in which learners first open them. Add the course export for their text"
        + (
            f"; {len(withheld_ids):,} whose id may name a learner are left out"
            if withheld_ids
            else ""
        ),
    )
    return SourceTables(
        {"lectures": [Sheet(Path(logs.name), lectures)]}, diagnostics, is_export=True
    )


def _iterate_item_stats(
    logs: Sequence[EventLog], frames: Sequence[pl.DataFrame]
) -> Iterator[tuple[LogItem, float, int, list[str]]]:
    """Yield each item, its median first-view time, its viewer count, and its viewers if few."""
    for log, frame in zip(logs, frames, strict=True):
        items, learners = list(log.items), list(log.learners)
        first_views = frame.group_by("item", "learner").agg(pl.min("time"))
        summary = first_views.group_by("item").agg(
            pl.median("time"), pl.len(), pl.col("learner").head(_MAX_IDENTIFYING_VIEWERS)
        )
        for item, time, count, learner_indices in summary.sort("item").iter_rows():
            viewers = (
                [learners[index].display_id for index in learner_indices]
                if count <= _MAX_IDENTIFYING_VIEWERS
                else []
            )
            yield items[item], time, count, viewers
