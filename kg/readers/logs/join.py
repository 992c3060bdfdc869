"""Resolution of log items to the catalogue's lectures."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kg.catalogue import NodeEntries
from kg.graph import Curriculum
from kg.readers.logs.events import LogItem, normalize_course_key
from kg.utils.text import normalize_name, unescape_html

UNKNOWN, AMBIGUOUS = -1, -2
_LECTURE_ID_KIND = re.compile(r"video|lecture|watch|embed|course module", re.IGNORECASE)

LookupIndex = dict[str, set[int]]


class LectureResolver:
    """Matches items to lectures by platform key, then by short id, then by title."""

    def __init__(self, lectures: NodeEntries, courses: NodeEntries, curriculum: Curriculum) -> None:
        keys = curriculum.lecture_keys or [[] for _ in lectures.ids]
        self._keys = [
            [id_, *extra_keys] for id_, extra_keys in zip(lectures.ids, keys, strict=True)
        ]
        self._lecture_courses = curriculum.lecture_course
        self._by_key = _build_index(self._keys)
        self._by_name = _build_index(map(_normalize_text, row) for row in self._keys)
        self._by_title = _build_index([_normalize_text(title)] for title in lectures.names)
        self._courses = _build_index(
            map(_normalize_course, pair) for pair in zip(courses.ids, courses.names, strict=True)
        )

    def resolve_items(self, items: Sequence[LogItem]) -> list[int]:
        """Return the lecture index of each item of one log, or `UNKNOWN` or `AMBIGUOUS`."""
        all_items = list(dict.fromkeys([*items, *filter(None, (item.parent for item in items))]))
        # If the catalogue has any of the log's courses, short ids of other courses never match.
        has_known_course = any(self._find_courses(item) for item in all_items)
        key_matches, id_matches, title_matches = {}, {}, {}
        for item in all_items:
            key_matches[item] = self._lookup_lectures(item, self._by_key, item.keys)
            is_foreign = has_known_course and item.course and not self._find_courses(item)
            id_matches[item] = set() if is_foreign else self._match_short_id(item)
            title_matches[item] = set() if is_foreign else self._match_title(item)

        id_kinds, confirmed_kinds = _select_id_kinds(id_matches, title_matches)
        for item in filter(_has_numeric_id, all_items):
            if item.id_kind not in id_kinds:
                id_matches[item] = set()
            elif item.id_kind in confirmed_kinds and not (item.is_content or id_matches[item]):
                title_matches[item] = set()  # the ids show that this quiz or forum is no lecture
        matches = {item: key_matches[item] or id_matches[item] for item in all_items}
        # A quiz may have the same title as the lecture that it follows.
        for is_content in (True, False):
            claimed = {
                lecture
                for candidates in matches.values()
                if len(candidates) == 1
                for lecture in candidates
            }
            for item in all_items:
                if not matches[item] and item.is_content == is_content:
                    matches[item] = title_matches[item] - claimed
                elif len(matches[item]) > 1:
                    matches[item] = matches[item] & title_matches[item] or matches[item]

        def select_lecture(item: LogItem) -> int:
            item_matches, parent_matches = (
                matches[item],
                matches[item.parent] if item.parent else set(),
            )
            lectures = item_matches & parent_matches or item_matches or parent_matches
            return min(lectures) if len(lectures) == 1 else AMBIGUOUS if lectures else UNKNOWN

        return list(map(select_lecture, items))

    def _match_short_id(self, item: LogItem) -> set[int]:
        matches = self._lookup_lectures(
            item, self._by_name, map(_normalize_text, (*item.keys, *item.names)), True
        )
        return self._exclude_namespace(item, matches)

    def _match_title(self, item: LogItem) -> set[int]:
        titles = list(map(_normalize_text, item.titles))
        matches = self._lookup_lectures(item, self._by_title, titles, True)
        matches = matches or self._lookup_lectures(item, self._by_name, titles, True)
        return self._exclude_namespace(item, matches)

    def _exclude_namespace(self, item: LogItem, lectures: set[int]) -> set[int]:
        return {
            lecture
            for lecture in lectures
            if not item.namespace
            or not any(key.startswith(item.namespace) for key in self._keys[lecture])
        }

    def _lookup_lectures(
        self,
        item: LogItem,
        index: LookupIndex,
        spellings: Iterable[str],
        in_course_only: bool = False,
    ) -> set[int]:
        """Return the matches of the first spelling that has any, preferring the item's course."""
        courses = self._find_courses(item)
        for spelling in spellings:
            matches = index.get(spelling, set())
            course_matches = {
                lecture for lecture in matches if self._lecture_courses[lecture] in courses
            }
            if (
                matches := course_matches
                if course_matches or (courses and in_course_only)
                else matches
            ):
                return matches
        return set()

    def _find_courses(self, item: LogItem) -> set[int]:
        return self._courses.get(_normalize_course(item.course), set())


def _select_id_kinds(
    by_id: Mapping[LogItem, set[int]], by_title: Mapping[LogItem, set[int]]
) -> tuple[set[str], set[str]]:
    """Return the kinds of numeric id that are the lectures' ids, and those that titles confirm.

    A table that numbers its lectures 1, 2, 3 shares ids with a platform by chance, and so do a
    platform's videos, pages and files with each other.
    """
    agreements: dict[str, list[bool]] = defaultdict(list)
    for item in filter(_has_numeric_id, by_id):
        # A quiz that has a lecture's title is no evidence about the lectures' ids.
        if by_title[item] and (item.is_content or by_id[item]):
            agreements[item.id_kind].append(bool(by_id[item] & by_title[item]))
    confirmed = {kind for kind, votes in agreements.items() if 2 * sum(votes) >= len(votes)}
    untested = {item.id_kind for item in by_id if by_id[item] and _has_numeric_id(item)}
    untested -= agreements.keys()
    likely = set(filter(_LECTURE_ID_KIND.search, untested))
    return confirmed or likely or (set() if agreements else untested), confirmed


def _build_index(spellings: Iterable[Iterable[str]]) -> LookupIndex:
    index: LookupIndex = defaultdict(set)
    for row_index, row in enumerate(spellings):
        for spelling in filter(None, row):
            index[spelling].add(row_index)
    return dict(index)


def _has_numeric_id(item: LogItem) -> bool:
    return any(map(str.isdigit, item.names))


def _normalize_text(text: str) -> str:
    return normalize_name(unescape_html(text))


def _normalize_course(course: str) -> str:
    return normalize_course_key(_normalize_text(course))
