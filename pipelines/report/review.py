"""Detection of concepts that a course uses before it teaches them, or never teaches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import NamedTuple

import polars as pl

from encoders.ontology.guide import OntologyGuide
from encoders.prerequisites.path_planner import ASSUMED_LEVEL_GAP
from kg.utils.sparse import gather_values
from pipelines.report.coverage import ConceptCoverage

MAX_FINDINGS = 5  # per kind and course
_MIN_EDGE_SCORE = 0.8  # for a prerequisite that the dependent's definition does not mention
# A lecture also teaches a concept if it exceeds these fractions of the lesson's values.
_LESSON_COSINE_RATIO, _LESSON_MENTION_RATIO = 0.87, 0.5
_MAX_INCIDENTAL_MENTIONS = 3
_OPENING_SENTENCES = 3
_MAX_LESSON_CANDIDATES = 20  # lectures with the concept in their title
# Chance mentions grow with text length, so thresholds rise by 1 per unit of text, up to a cap.
_CHARACTERS_PER_UNIT = 50_000
_MENTION_CAP, _DEPENDENT_CAP, _COMMON_WORD_DEPENDENT_CAP = 5, 2, 18


@dataclass(frozen=True)
class ConceptFinding:
    """A concept that a course depends on, but teaches later or not at all."""

    course: int
    concept: int
    needed_by: list[int]  # dependent concepts that the course teaches before `concept`
    used_in: int  # the lecture that `quote` comes from
    quote: str
    named_in: int  # number of lectures that mention `concept` before it is taught
    taught_in: int | None  # a later lecture of the course, or else one of another course


class _LectureMention(NamedTuple):
    lecture: int
    mention_count: float
    cosine: float
    in_heading: bool  # in the title of the lecture or its module
    introduces: bool


class _Dependency(NamedTuple):
    lecture: int  # teaches `dependent`
    dependent: int
    labelled: bool
    in_definition: bool


@dataclass(frozen=True)
class _ConceptUsage:
    """The mentions and the dependents of one concept in one course."""

    course: int
    concept: int
    mentions: list[_LectureMention]
    dependencies: list[_Dependency]
    text_units: float  # the course's text length / _CHARACTERS_PER_UNIT

    @property
    def is_labelled(self) -> bool:
        return any(dependency.labelled for dependency in self.dependencies)

    def select_before(self, lecture: int) -> _ConceptUsage:
        return replace(
            self,
            mentions=[row for row in self.mentions if row.lecture < lecture],
            dependencies=[row for row in self.dependencies if row.lecture < lecture],
        )

    def compute_threshold(self, cap: int) -> float:
        return min(max(1, self.text_units), cap)

    def has_frequent_mentions(self, lesson: _LectureMention) -> bool:
        threshold = max(_MAX_INCIDENTAL_MENTIONS, _LESSON_MENTION_RATIO * lesson.mention_count)
        return any(mention.mention_count > threshold for mention in self.mentions)


class CourseReviewer:
    """Checks the lecture order of courses against the prerequisite DAG.

    A labelled edge is trusted; an inferred edge also needs evidence in the text. A concept's
    *lesson* is a lecture that has it as a heading or defines it in its opening sentences.
    """

    def __init__(
        self, coverage: ConceptCoverage, edges: pl.DataFrame, guide: OntologyGuide
    ) -> None:
        """`edges` has the columns concept, dependent, score, labelled and direct."""
        self._coverage, self._graph = coverage, coverage.graph
        self._passages, self._guide = coverage.passages, guide
        dependencies = _select_dependencies(coverage, edges)
        self._dependencies = dependencies.partition_by("course", as_dict=True)
        self._mentioned_concepts = set(coverage.by_course["concept"])
        rows = coverage.by_lecture.filter("in_title").sort("cosine", descending=True)
        candidates = _group_by_concept(
            rows.group_by("concept").head(_MAX_LESSON_CANDIDATES), _LectureMention
        )
        self._find_catalogue_lesson = cache(
            lambda concept: self._select_lesson(concept, candidates.get(concept, []))
        )

    def review_course(self, course: int) -> tuple[list[ConceptFinding], list[ConceptFinding]]:
        """Return the early uses and the gaps: labelled first, then by number of dependents."""
        if (rows := self._dependencies.get((course,))) is None:
            return [], []
        mentions = _group_by_concept(self._coverage.get_lecture_rows(course), _LectureMention)
        lectures = self._graph.get_lectures_of_course(course)
        units = sum(len(self._graph.texts[lecture]) for lecture in lectures) / _CHARACTERS_PER_UNIT
        usages = [
            _ConceptUsage(course, concept, mentions.get(concept, []), dependencies, units)
            for concept, dependencies in _group_by_concept(rows, _Dependency).items()
        ]
        usages.sort(key=lambda u: (not u.is_labelled, -len(u.dependencies), u.concept))
        covered = self._coverage.find_covered_concepts(course)
        early_uses = (self._detect_early_use(usage) for usage in usages if usage.concept in covered)
        gaps = (self._detect_gap(usage) for usage in usages if usage.concept not in covered)
        return _take_findings(early_uses), _take_findings(gaps)

    def _detect_early_use(self, usage: _ConceptUsage) -> ConceptFinding | None:
        headings = [mention for mention in usage.mentions if mention.in_heading]
        first = next(iter(headings or (m for m in usage.mentions if m.introduces)), None)
        if not first:
            return None
        earlier = usage.select_before(first.lecture)
        if not earlier.dependencies:
            return None
        lesson = self._select_lesson(usage.concept, headings or [first])
        if earlier.is_labelled and first.introduces:
            is_finding = not self._is_defined(earlier)
        elif not lesson or not self._is_required(earlier, 1):
            return None
        else:
            lectures = range(self._graph.get_lectures_of_course(usage.course).start, first.lecture)
            is_finding = not self._is_taught(earlier, lesson, lectures)
        if not is_finding:
            return None
        taught_in = self._coverage.find_introduction(usage.concept, (lesson or first).lecture)
        earlier = earlier.select_before(taught_in)
        return self._build_finding(earlier, taught_in) if earlier.dependencies else None

    def _detect_gap(self, usage: _ConceptUsage) -> ConceptFinding | None:
        lesson = self._find_catalogue_lesson(usage.concept)
        lectures = self._graph.get_lectures_of_course(usage.course)
        if usage.is_labelled:
            is_finding = not (
                self._is_defined(usage) or (lesson and usage.has_frequent_mentions(lesson))
            )
        elif is_assumed(self._guide, usage.concept, self._graph.get_course_index(usage.course)):
            return None
        elif not usage.mentions:  # the dependents' definitions are the only evidence
            definition_count = sum(dependency.in_definition for dependency in usage.dependencies)
            is_finding = (
                definition_count >= self._compute_min_dependents(usage, _DEPENDENT_CAP + 1)
                and (lesson is not None or usage.concept not in self._mentioned_concepts)
                and not self._passages.has_similar_titles(usage.concept, lectures)
            )
        elif not lesson or not self._is_required(usage, _DEPENDENT_CAP):
            return None
        else:
            is_finding = not self._is_taught(usage, lesson, lectures)
        if not is_finding:
            return None
        taught_in = lesson and self._coverage.find_introduction(usage.concept, lesson.lecture)
        return self._build_finding(usage, taught_in)

    def _is_required(self, usage: _ConceptUsage, dependent_cap: int) -> bool:
        """Return whether the concept has enough dependents, and mentions outside overviews."""
        is_overview = self._passages.is_overview
        mention_count = sum(m.mention_count for m in usage.mentions if not is_overview(m.lecture))
        return mention_count >= usage.compute_threshold(_MENTION_CAP) and (
            len(usage.dependencies) >= self._compute_min_dependents(usage, dependent_cap)
        )

    def _compute_min_dependents(self, usage: _ConceptUsage, cap: int) -> float:
        is_common = self._passages.is_common_word(usage.concept)
        return usage.compute_threshold(_COMMON_WORD_DEPENDENT_CAP if is_common else cap)

    def _is_taught(self, usage: _ConceptUsage, lesson: _LectureMention, lectures: range) -> bool:
        """Return whether `lectures` appear to teach the concept without having it as a heading."""
        min_cosine = _LESSON_COSINE_RATIO * lesson.cosine
        return (
            any(m.cosine > min_cosine for m in usage.mentions if m.mention_count > 1)
            or usage.has_frequent_mentions(lesson)
            or self._passages.has_similar_titles(usage.concept, lectures)
            or self._is_defined(usage)
        )

    def _is_defined(self, usage: _ConceptUsage) -> bool:
        return any(self._passages.has_definition(usage.concept, m.lecture) for m in usage.mentions)

    def _select_lesson(
        self, concept: int, candidates: list[_LectureMention]
    ) -> _LectureMention | None:
        """Return the lesson with the highest cosine among `candidates`; overviews rank last."""
        passages = self._passages
        lessons = (
            mention
            for mention in sorted(
                candidates, key=lambda m: (passages.is_overview(m.lecture), -m.cosine)
            )
            if passages.has_heading(concept, mention.lecture)
            or passages.has_definition(concept, mention.lecture, _OPENING_SENTENCES)
        )
        return next(lessons, None)

    def _build_finding(self, usage: _ConceptUsage, taught_in: int | None) -> ConceptFinding:
        lectures = {dependency.lecture for dependency in usage.dependencies}
        sources = [m for m in usage.mentions if m.lecture in lectures] or usage.mentions
        lecture = max(sources, key=lambda m: m.mention_count).lecture if sources else min(lectures)
        dependencies = sorted(usage.dependencies, key=lambda d: (d.lecture != lecture, d.lecture))
        dependents: dict[object, int] = {}  # synonyms share an ontology entry, and are listed once
        for dependent in (dependency.dependent for dependency in dependencies):
            dependents.setdefault(self._guide.get_ontology_entry(dependent) or dependent, dependent)
        return ConceptFinding(
            usage.course,
            usage.concept,
            needed_by=list(dependents.values()),
            used_in=lecture,
            quote=self._passages.extract_quote(usage.concept, lecture),
            named_in=len(usage.mentions),
            taught_in=taught_in,
        )


def is_assumed(guide: OntologyGuide, concept: int, course_index: int) -> bool:
    """Return whether `concept` is so far below the course's level that its learners know it."""
    return bool(guide.get_level(concept) <= guide.course_levels[course_index] - ASSUMED_LEVEL_GAP)


def _take_findings(candidates: Iterator[ConceptFinding | None]) -> list[ConceptFinding]:
    return list(islice(filter(None, candidates), MAX_FINDINGS))


def _group_by_concept[Row: (_LectureMention, _Dependency)](
    frame: pl.DataFrame, row_type: type[Row]
) -> dict[int, list[Row]]:
    groups = frame.select("concept", *row_type._fields).rows_by_key("concept")
    return {concept: [row_type(*row) for row in rows] for concept, rows in groups.items()}


def _select_dependencies(coverage: ConceptCoverage, edges: pl.DataFrame) -> pl.DataFrame:
    """Join the high-confidence `edges` with the lectures that teach their `dependent`."""
    edges = edges.filter(~pl.col("labelled") | pl.col("direct"))
    if edges.is_empty():
        return pl.DataFrame(schema={"course": int})
    definitions = coverage.mention_index.definitions
    indices = edges["dependent"].to_numpy(), edges["concept"].to_numpy()
    edges = edges.with_columns(in_definition=gather_values(definitions.opening, *indices) > 0)
    edges = edges.filter(
        # A name within the dependent's name ("boson" in "W boson") is no missing prerequisite.
        pl.col("labelled") | pl.Series(gather_values(definitions.name, *indices) == 0),
        pl.col("in_definition") | (pl.col("score") >= _MIN_EDGE_SCORE),
    )
    taught = coverage.by_course.filter("is_taught").select("course", "lecture", dependent="concept")
    return edges.join(taught, on="dependent").sort("lecture", "dependent", "concept")
