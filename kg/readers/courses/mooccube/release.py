"""MOOCCube and MOOCCubeX releases, streamed line by line: a video is a lecture."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from kg.errors import InputError
from kg.io.files import SourceFile, read_lines
from kg.readers.bundles import Bundle
from kg.readers.courses.mooccube.captions import join_caption_lines
from kg.readers.courses.mooccube.views import RawView, build_views
from kg.readers.courses.outline import (
    CourseExport,
    OutlineCourse,
    OutlineLecture,
    OutlineModule,
    ReaderContext,
    build_text_frame,
)
from kg.readers.documents.markup import extract_html_prose, parse_html
from kg.readers.documents.prose import Prose, normalize_whitespace
from kg.utils.text import format_examples, replace_invalid_characters, truncate_text
from kg.views import Views

Record = dict[str, Any]

_MARKER_PATHS = (
    "entities/course.json",
    "entities/concept.json",
    "relations/course-video.json",
    "relations/prerequisite-dependency.json",
)
# The fields that have labels. The two releases name the second differently.
_FIELDS_IN_ENGLISH = {
    **dict.fromkeys(("mathematics", "maths", "math"), ("数学",)),
    **dict.fromkeys(("computer science", "cs"), ("计算机科学技术", "计算机科学与技术")),
    **dict.fromkeys(("psychology", "psy"), ("心理学",)),
}
_TAXONOMY_PREFIX = "K_T_"
_RECORDINGS_PATH = "relations/video_id-ccid.txt"
# pandas writes a missing title as NaN.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


def is_mooccube_release(bundle: Bundle) -> bool:
    """Return whether `bundle` is the root of a release, or its ``relations`` directory."""
    bundle = _restore_release_root(bundle)
    return any(bundle.get_file(path) or bundle.get_file(f"{path}.gz") for path in _MARKER_PATHS)


def read_mooccube_release(context: ReaderContext) -> CourseExport:
    """Read courses, concepts, tags, labels and views, restricted to any `context.fields`."""
    reader = _ReleaseReader(replace(context, bundle=_restore_release_root(context.bundle)))
    try:
        return reader.read_export()
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{reader.location}: is not a MOOCCube record ({truncate_text(repr(error))}). "
            "Download the file again."
        ) from error


def _restore_release_root(bundle: Bundle) -> Bundle:
    """Prefix the paths with ``relations/`` if `bundle` is that directory."""
    if not any(bundle.get_file(path.removeprefix("relations/")) for path in _MARKER_PATHS[2:]):
        return bundle
    return replace(bundle, files={f"relations/{path}": file for path, file in bundle.files.items()})


class _ReleaseReader:
    def __init__(self, context: ReaderContext) -> None:
        self._bundle, self._skip_report = context.bundle, context.skip_report
        self._requested_fields = context.fields
        self._fields = {
            name for requested in context.fields for name in _get_field_names(requested)
        }
        self._opened_paths: set[str] = set()
        self._current_file: object = context.bundle.display_path
        self._current_row = 0

    @property
    def location(self) -> str:
        """The file and row that were read last."""
        return f"{self._current_file}, row {self._current_row}"

    def read_export(self) -> CourseExport:
        concepts = self._read_concepts()
        courses = self._read_courses()
        videos: dict[str, list[OutlineLecture]] = defaultdict(list)  # by video or recording id
        for lecture in _iterate_lectures(courses):
            videos[lecture.id].append(lecture)
        for id_, recording in self._read_pairs(_RECORDINGS_PATH):
            for lecture in videos.get(id_, ()):
                lecture.keys.append(recording)
                videos[recording].append(lecture)
        self._add_captions(videos)
        tables = {
            "concepts": build_text_frame(concepts.values(), "id", "name", "description", "aliases"),
            "tags": self._read_tags(courses, videos, concepts),
            "prerequisites": self._read_labels(concepts),
        }
        views = self._read_views(courses, videos)
        for path, file in self._bundle.files.items():
            if file.display_path not in self._opened_paths:
                self._skip_report.record_skip("file", "that the graph has no use for", path)
        return CourseExport(courses, tables, views)

    def _read_concepts(self) -> dict[str, tuple[str, str, str, str]]:
        records: Iterator[Record] = self._read_records("entities/concept.json")
        if not self._find_file("entities/concept.json"):
            concept_ids = [
                concept
                for _, concept in (*self._read_tag_pairs("course"), *self._read_tag_pairs("video"))
            ]
            concept_ids += [concept_id for pair in self._read_dependencies() for concept_id in pair]
            records = ({"id": id_} for id_ in dict.fromkeys(concept_ids))
        concepts = {}
        field_counts: Counter[str] = Counter()
        for record in records:
            id_ = _parse_id(record["id"])
            field_counts[_get_concept_field(id_)] += 1
            if id_.startswith(_TAXONOMY_PREFIX):
                self._skip_report.record_skip("heading", "of the concepts' taxonomy", id_)
            elif self._fields and _get_concept_field(id_) not in self._fields:
                self._skip_report.record_skip("concept", "of other fields")
            else:
                name = (
                    _parse_text(record.get("name"))
                    or id_.removeprefix("K_").rpartition("_")[0]
                    or id_
                )
                text = record.get("explanation") or "".join((record.get("context") or [])[:1])
                aliases = json.dumps([record["en"]] if record.get("en") else [])
                concepts[id_] = id_, normalize_whitespace(name), normalize_whitespace(text), aliases
        for requested in self._requested_fields:
            if field_counts.keys().isdisjoint(_get_field_names(requested)):
                field_names = [name for name, _ in field_counts.most_common()]
                raise InputError(
                    f"{self._bundle.display_path}: has no field {requested!r}. Choose mathematics, "
                    f"computer-science, or one of {format_examples(field_names, 30)}."
                )
        return concepts

    def _read_courses(self) -> list[OutlineCourse]:
        records: Iterator[Record] = self._read_records("entities/course.json")
        if not self._find_file("entities/course.json"):
            videos_by_course = defaultdict(list)
            for course, video in self._read_pairs("relations/course-video.json"):
                videos_by_course[course].append(video)
            records = (
                {"id": id_, "video_order": videos} for id_, videos in videos_by_course.items()
            )
        field_counts: dict[str, Counter[str]] = defaultdict(Counter)
        for course, concept in self._read_tag_pairs("course") if self._fields else ():
            field_counts[course][_get_concept_field(concept)] += 1
        courses: dict[str, OutlineCourse] = {}
        for record in records:
            id_ = _parse_id(record["id"])
            fields = record.get("field") or [name for name, _ in field_counts[id_].most_common(1)]
            if self._fields and self._fields.isdisjoint(fields):
                self._skip_report.record_skip("course", "of other fields")
            else:
                description = extract_html_prose(
                    parse_html(record.get("about") or "", self.location)
                ).text
                courses[id_] = OutlineCourse(
                    id_, _parse_text(record.get("name")), self._build_modules(record), description
                )
        return list(courses.values())

    def _build_modules(self, course: Record) -> list[OutlineModule]:
        videos: dict[str, tuple[str | None, OutlineLecture]] = {}
        for id_, chapter, title in _iterate_resources(course):
            if not id_.startswith("V_"):
                self._skip_report.record_skip("exercise", "with any answers")
            elif id_ in videos:
                self._skip_report.record_skip("video", "listed twice in a course", id_)
            else:
                videos[id_] = chapter, OutlineLecture(id_, title, Prose())
        return [
            OutlineModule(chapter, [lecture for _, lecture in group])
            for chapter, group in groupby(videos.values(), itemgetter(0))
        ]

    def _add_captions(self, videos: dict[str, list[OutlineLecture]]) -> None:
        for record in self._read_records("entities/video.json"):
            if lectures := videos.get(record.get("ccid") or record["id"]):
                prose = join_caption_lines(record)
                for lecture in lectures:
                    lecture.prose, lecture.title = (
                        prose,
                        lecture.title or _parse_text(record.get("name")),
                    )
            else:
                self._skip_report.record_skip("video", "in no course that was read")

    def _read_tags(
        self,
        courses: list[OutlineCourse],
        videos: dict[str, list[OutlineLecture]],
        concepts: dict[str, Any],
    ) -> pl.DataFrame:
        course_id_by_lecture = {
            id(lecture): course.id for course in courses for lecture in _iterate_lectures([course])
        }
        course_ids = {course.id for course in courses}
        rows: list[tuple[str, str, str | None]] = []
        for course, concept in self._read_tag_pairs("course"):
            if course in course_ids and concept in concepts:
                rows.append((concepts[concept][0], course, None))
            else:
                self._skip_report.record_skip(
                    "tag", "of a course, video or concept that was not read"
                )
        for video, concept in self._read_tag_pairs("video"):
            if video in videos and concept in concepts:
                rows += [
                    (concepts[concept][0], course_id_by_lecture[id(lecture)], lecture.id)
                    for lecture in videos[video]
                ]
            else:
                self._skip_report.record_skip(
                    "tag", "of a course, video or concept that was not read"
                )
        return build_text_frame(rows, "concept", "course", "lecture")

    def _read_labels(self, concepts: dict[str, tuple[str, str, str, str]]) -> pl.DataFrame:
        """Read the human prerequisite labels, and ignore the model predictions next to them."""
        labels: dict[tuple[str, str], set[str]] = defaultdict(set)
        for pair in self._read_dependencies():
            labels[pair].add("1")
        ids: dict[str, dict[str, str]] = defaultdict(dict)  # by name, then field
        for id_, name, *_ in concepts.values():
            ids[name][_get_concept_field(id_)] = id_
        paths = [path for path in self._bundle.files if path.startswith("prerequisites/")]
        for path in ("additional_information/prerequisite_prediction.json", *paths):
            stem = path.rpartition("/")[2].partition(".")[0]
            preferred_fields = _get_field_names(stem)
            for record in self._read_records(path):
                label = str(record.get("ground_truth", record.get("label")))
                first, second = ids.get(record["c1"], {}), ids.get(record["c2"], {})
                if label not in ("0", "1"):
                    self._skip_report.record_skip("pair", "that nobody labelled")
                elif resolved_pair := _resolve_pair(first, second, preferred_fields):
                    labels[resolved_pair].add(label)
                else:
                    self._skip_report.record_skip(
                        "label", "for a concept that is not read, or not clear"
                    )
        rows = []
        for pair, values in labels.items():
            if not all(concept_id in concepts for concept_id in pair):
                self._skip_report.record_skip(
                    "label", "for a concept that is not read, or not clear"
                )
            elif len(values) > 1:
                self._skip_report.record_skip("pair", "labelled both ways", " > ".join(pair))
            else:
                rows.append((*pair, *values))
        return build_text_frame(rows, "prerequisite", "concept", "label")

    def _read_views(
        self, courses: list[OutlineCourse], videos: dict[str, list[OutlineLecture]]
    ) -> Views:
        """Return the histories as lecture indices. No learner's id is kept."""
        indices = {id(lecture): index for index, lecture in enumerate(_iterate_lectures(courses))}
        candidates = {key: [indices[id(lecture)] for lecture in videos[key]] for key in videos}
        # A course that runs again gives the same recordings new video ids.
        for video_id, recording in self._read_pairs(_RECORDINGS_PATH):
            if recording in candidates:
                candidates.setdefault(video_id, candidates[recording])
        course_ids = [course.id for course in courses for _ in _iterate_lectures([course])]
        views, skipped_count = build_views(self._read_histories(), candidates, course_ids)
        self._skip_report.record_skip("view", "of videos that were not read", count=skipped_count)
        return views

    def _read_histories(self) -> Iterator[tuple[str, list[RawView]]]:
        """Yield each learner's file and row, and views in file order."""
        activity_path, pairs_path = (
            "additional_information/user_video_act.json",
            "relations/user-video.json",
        )
        if self._find_file(activity_path):
            for record in self._read_records(activity_path):
                views = [
                    (view.get("course_id"), view["video_id"], view["local_start_time"])
                    for view in record["activity"]
                ]
                yield self.location, views
        elif next(self._read_lines(pairs_path), "").startswith("{"):
            for record in self._read_records(pairs_path):
                views = [
                    (None, view["video_id"], segment["local_start_time"])
                    for view in record["seq"]
                    for segment in view["segment"]
                ]
                yield self.location, views
        else:
            for _, pairs in groupby(self._read_pairs(pairs_path), itemgetter(0)):
                yield self.location, [(None, video, None) for _, video in pairs]

    def _read_tag_pairs(self, kind: str) -> Iterator[tuple[str, str]]:
        """Yield (id, concept id) for each tag of a `kind`, which is "course" or "video"."""
        yield from self._read_pairs(f"relations/{kind}-concept.json")
        yield from ((id_, tag) for tag, id_ in self._read_pairs(f"relations/concept-{kind}.txt"))

    def _read_dependencies(self) -> Iterator[tuple[str, str]]:
        return self._read_pairs("relations/prerequisite-dependency.json")

    def _read_pairs(self, path: str) -> Iterator[tuple[str, str]]:
        for line in self._read_lines(path):
            ids = line.split("\t")
            if len(ids) != 2:
                raise InputError(
                    f"{self.location}: expected 2 tab-separated ids, got {len(ids)}. The file is "
                    "truncated or modified. Download it again."
                )
            yield ids[0].strip(), ids[1].strip()

    def _read_records(self, path: str) -> Iterator[Record]:
        for line in self._read_lines(path):
            try:
                yield _DECODER.decode(line)
            except (json.JSONDecodeError, RecursionError) as error:
                raise InputError(
                    f"{self.location}: not one whole JSON object, so the file is truncated or "
                    "modified. Download it again."
                ) from error

    def _read_lines(self, path: str) -> Iterator[str]:
        if file := self._find_file(path):
            self._opened_paths.add(file.display_path)
            for row, line in enumerate(read_lines(file), 1):
                self._current_file, self._current_row = file, row
                if line := line.strip():
                    yield line

    def _find_file(self, path: str) -> SourceFile | None:
        return self._bundle.get_file(path) or self._bundle.get_file(f"{path}.gz")


def _iterate_resources(course: Record) -> Iterator[tuple[str, str | None, str]]:
    """Yield the id, chapter and title of each resource in `course`."""
    for resource in course.get("resource") or ():
        titles = [_parse_text(title) for title in resource.get("titles") or () if title] or [""]
        chapter = titles[0] if len(titles) > 1 else _format_chapter_title(resource.get("chapter"))
        yield _parse_id(resource["resource_id"]), chapter, titles[-1]
    titles = course.get("display_name") or course.get("video_name") or []
    chapters = course.get("chapter") or []
    for index, id_ in enumerate(course.get("video_order") or ()):
        chapter = _format_chapter_title(chapters[index]) if index < len(chapters) else None
        yield _parse_id(id_), chapter, _parse_text(titles[index]) if index < len(titles) else ""


def _parse_text(value: object) -> str:
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"expected a string, got a {type(value).__name__}")
    return "" if value is None else replace_invalid_characters(str(value))


def _parse_id(value: object) -> str:
    if not (id_ := _parse_text(value)):
        raise ValueError("an id is empty")
    return id_


def _format_chapter_title(outline_number: str | None) -> str | None:
    return (
        f"Chapter {outline_number.partition('.')[0].lstrip('0') or 0}" if outline_number else None
    )


def _resolve_pair(
    first: dict[str, str], second: dict[str, str], preferred_fields: tuple[str, ...]
) -> tuple[str, str] | None:
    """Return the ids of two names in their one shared field, or None if that is ambiguous.

    `first` and `second` map each field to the id that the name has in it.
    """
    shared_fields = [field for field in first if field in second]
    shared_fields = [field for field in shared_fields if field in preferred_fields] or shared_fields
    if len(shared_fields) == 1:
        return first[shared_fields[0]], second[shared_fields[0]]
    if len(first) == len(second) == 1:
        return next(iter(first.values())), next(iter(second.values()))
    return None


def _iterate_lectures(courses: list[OutlineCourse]) -> Iterator[OutlineLecture]:
    return (
        lecture for course in courses for module in course.modules for lecture in module.lectures
    )


def _get_field_names(field: str) -> tuple[str, ...]:
    return _FIELDS_IN_ENGLISH.get(field.lower().replace("-", " "), (field,))


def _get_concept_field(concept_id: str) -> str:
    return concept_id.rpartition("_")[2]
