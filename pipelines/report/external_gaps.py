"""Detection of prerequisites that only the ontology has, and that a course does not teach."""

from collections import defaultdict

import numpy as np

from encoders.prerequisites.path_planner import PathPlanner
from pipelines.report.coverage import ConceptCoverage
from pipelines.report.review import ConceptFinding, is_assumed

_MIN_DEPENDENTS = 2
_MAX_LECTURES = 1  # a concept that more lectures of the course name is probably explained
_MAX_LEVEL_EXCESS = 1.5  # a course only surveys the topics this far above its level
_MIN_SUBJECT_FIT = 0.5  # see `OntologyGuide.compute_course_fits`
# A course with this much text on a concept's own subject probably has another name for it.
_MIN_THOROUGH_LENGTH = 200_000  # characters


def find_external_gaps(
    coverage: ConceptCoverage, planner: PathPlanner, course: int
) -> list[ConceptFinding]:
    """Return the gaps of the course node `course` above its assumed level, most needed first."""
    graph, guide = coverage.graph, planner.guide
    course_index, lectures = graph.get_course_index(course), graph.get_lectures_of_course(course)
    is_thorough = sum(len(graph.texts[lecture]) for lecture in lectures) >= _MIN_THOROUGH_LENGTH
    findings = []
    for parent, rows in _group_dependents(coverage, planner, course):
        level_excess = guide.get_level(parent) - guide.course_levels[course_index]
        if is_assumed(guide, parent, course_index) or level_excess > _MAX_LEVEL_EXCESS:
            continue
        mentioning = graph.get_lecture_node(guide.get_external_mentions(parent)[0])
        named_in = int(np.isin(mentioning, lectures).sum())
        fits, name = guide.compute_course_fits(parent), guide.get_id_and_name(parent)[1]
        if (
            named_in > _MAX_LECTURES
            or planner.lectures.is_taught_in(parent, course_index)
            or (is_thorough and fits[course_index] >= _MIN_SUBJECT_FIT)
            or any(coverage.passages.has_name_words(name, lecture) for _, lecture in rows)
        ):
            continue
        lesson, taught_in = planner.lectures.select_step_lecture(parent, None), None
        if lesson is not None and fits[graph.curriculum.lecture_course[lesson]] >= _MIN_SUBJECT_FIT:
            taught_in = graph.get_lecture_node(lesson)
        needed_by = [concept for concept, _ in rows]
        findings.append(
            ConceptFinding(course, parent, needed_by, rows[0][1], "", named_in, taught_in)
        )
    return findings


def _group_dependents(
    coverage: ConceptCoverage, planner: PathPlanner, course: int
) -> list[tuple[int, list[tuple[int, int]]]]:
    """Return each external parent that enough concepts need, with their (concept, lecture) rows.

    Synonyms count once. A concept that its lecture defines is explained without the parent.
    """
    dependents, seen = defaultdict(list), set()
    taught = coverage.by_course.filter("is_taught", course=course).sort("lecture", "concept")
    for concept, lecture in taught.select("concept", "lecture").rows():
        parents = planner.get_external_parents(concept)
        if parents and (entry := planner.guide.get_ontology_entry(concept)) not in seen:
            seen.add(entry)
            if not coverage.passages.has_definition(concept, lecture):
                for parent in parents:
                    dependents[parent].append((concept, lecture))
    groups = [group for group in dependents.items() if len(group[1]) >= _MIN_DEPENDENTS]
    return sorted(groups, key=lambda group: -len(group[1]))
