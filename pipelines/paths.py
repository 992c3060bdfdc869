"""``kg path``: the steps that lead to a concept or a lecture."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap

from kg.errors import InputError
from kg.graph import CONCEPT, LECTURE
from kg.passages import get_lecture_url
from pipelines.concept_location import get_spellings, locate_concept
from pipelines.context import QueryContext
from pipelines.matches import Match
from pipelines.prerequisites.graph import PrerequisiteGraph

_NEAREST_COUNT = 5


@dataclass(frozen=True)
class PathStep(Match):
    """A concept with the id and name of its best lecture, if it has one; or a lecture to review."""

    lecture: str | None = None
    lecture_name: str | None = None
    # Where `lecture` teaches the concept; None if unknown. A lecture to review has only a `url`.
    start: float | None = None  # seconds
    page: int | None = None
    url: str | None = None


def find_path(
    context: QueryContext, prerequisites: PrerequisiteGraph, goal: str, known: Sequence[str] = ()
) -> list[PathStep]:
    """Return the steps to the concept `goal`, ending with it; for a lecture, those to review.

    `known` names concepts and watched lectures. Their prerequisites count as known too. A step that
    only the ontology has is not a node of the graph; its id starts with "ontology:".
    """
    find_node, planner = context.get_node_finder(CONCEPT, LECTURE), prerequisites.path_planner
    graph, guide = context.course_graph, planner.guide
    goal_node = _find_goal(context, goal)
    known_nodes = [
        node
        for name in known
        for node in (not find_node.find_matches(name) and guide.find_external_nodes(name))
        or [find_node(name)]
    ]

    def build_step(node: int, score: float, lecture: int | None = None) -> PathStep:
        id_, name = guide.get_id_and_name(node)
        fields = id_, LECTURE if node in graph.lecture_nodes else CONCEPT, name, round(score, 6)
        if lecture is None:
            url = get_lecture_url(graph, node) if node in graph.lecture_nodes else None
            return PathStep(*fields, url=url)
        position = locate_concept(graph, lecture, get_spellings(graph, node, name))
        return PathStep(
            *fields, *guide.get_id_and_name(lecture), position.start, position.page, position.url
        )

    learned = planner.find_learned_concepts(known_nodes)
    if goal_node in graph.lecture_nodes:
        return list(
            starmap(build_step, planner.rank_review_lectures(goal_node, learned, known_nodes))
        )
    return list(starmap(build_step, planner.plan_route(goal_node, learned)))


def _find_goal(context: QueryContext, goal: str) -> int:
    """Return the node of `goal`. The error for an unknown one lists the nearest by meaning."""
    find_node = context.get_node_finder(CONCEPT, LECTURE)
    try:
        return find_node(goal)
    except InputError as error:
        if not find_node.suggest_names:
            raise
        from encoders.text.models import is_model_available

        model = context.table.settings.get("encoder")
        if find_node.find_matches(goal) or not (model and is_model_available(model)):
            raise
        try:
            nearest = context.similarity.query_texts([goal], _NEAREST_COUNT, CONCEPT).nodes.tolist()
        except InputError:  # the model cannot read the goal's language
            raise error from None
        raise InputError(
            f"{error}\nThe nearest concepts by meaning are:{find_node.format_candidates(nearest)}"
        ) from None
