"""Qualifiers that distinguish the lectures of a course, or the courses, that share a name."""

from collections import Counter
from functools import cache

from kg.graph import COURSE, CourseGraph
from pipelines.report.passages import get_module_title, truncate_text

_MAX_MODULE_LENGTH = 60


class NameQualifier:
    """Computes the qualifiers of one course at a time, on demand."""

    def __init__(self, graph: CourseGraph) -> None:
        self._graph = graph
        self._course_name_counts = Counter(graph.names[graph.get_node_slice(COURSE)])
        self._get_lecture_qualifiers = cache(self._compute_lecture_qualifiers)

    def get_qualifier(self, node: int) -> str:
        """Return a lecture's module or number, or a course's id; "" if the name is unique."""
        graph = self._graph
        if node in graph.lecture_nodes:
            return self._get_lecture_qualifiers(graph.get_course_of_lecture(node)).get(node, "")
        is_shared = node in graph.course_nodes and self._course_name_counts[graph.names[node]] > 1
        return graph.ids[node] if is_shared else ""

    def _compute_lecture_qualifiers(self, course: int) -> dict[int, str]:
        graph, lectures = self._graph, self._graph.get_lectures_of_course(course)
        titles = [graph.names[lecture].casefold() for lecture in lectures]
        modules = [truncate_text(get_module_title(graph, n), _MAX_MODULE_LENGTH) for n in lectures]
        title_counts, pair_counts = Counter(titles), Counter(zip(titles, modules, strict=True))
        qualifiers = {}
        for index, (title, module) in enumerate(zip(titles, modules, strict=True)):
            if title_counts[title] > 1:
                is_distinct = module and pair_counts[title, module] == 1
                qualifiers[lectures[index]] = module if is_distinct else f"lecture {index + 1}"
        return qualifiers
