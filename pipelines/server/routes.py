"""The queries under ``/v1``. To add one, write its parameters and list it in `QUERY_ROUTES`."""

from typing import Annotated, Any, Self

from fastapi import FastAPI
from pydantic import BaseModel, ConfigDict, Field, model_validator

from kg.errors import InputError
from kg.graph import CONCEPT, COURSE, LECTURE
from pipelines.matches import LinkMatch, Match, PassageMatch
from pipelines.paths import PathStep, find_path
from pipelines.predict import DEFAULT_PATH_COUNT, LinkQuery
from pipelines.recommend import HistoryQuery
from pipelines.search import search_passages
from pipelines.server.queries import QueryRoute, add_query_routes
from pipelines.server.settings import MAX_K, MAX_LIST_LENGTH, MAX_TEXT_LENGTH, ServerSettings
from pipelines.server.state import ServingState
from pipelines.similar import NodeQuery

_WARM_UP_PATH_COUNT, _MAX_EVIDENCE_PATHS = 10, 10

Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT_LENGTH)]
Names = Annotated[list[Text], Field(max_length=MAX_LIST_LENGTH, fail_fast=True)]


class Parameters(BaseModel):
    """The base of every request. A misspelled parameter is an error, not a default."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class RankingParameters(Parameters):
    """The parameters of a query that ranks nodes."""

    k: int = Field(10, ge=1, le=MAX_K)
    """Number of results."""
    course: Names = []
    """Return only what belongs to these courses: ids or names."""


class SimilarParameters(RankingParameters):
    """Find the nearest neighbors of a node or of a text, by cosine similarity."""

    node: Text | None = None
    """A node's id or name."""
    text: Text | None = None
    """A free-text query, instead of node."""
    type: Text | None = None
    """Return only this node type, such as lecture."""

    @model_validator(mode="after")
    def _require_one_query(self) -> Self:
        if (self.node is None) == (self.text is None):
            raise ValueError("Pass exactly one of node and text.")
        return self


class SearchParameters(RankingParameters):
    """Find the lectures that answer a question, each with its best passage."""

    q: Text
    """A question or keywords."""


class PathParameters(Parameters):
    """List the learning path to a concept, or the lectures to review before a lecture."""

    goal: Text
    """A concept's or a lecture's id or name."""
    known: Names = []
    """Known concepts or watched lectures to omit."""


class RecommendParameters(RankingParameters):
    """Recommend the next lectures for a view history."""

    history: Names = Field(min_length=1)
    """Lecture ids or titles, oldest first. Repeat the parameter, or join ids with commas."""
    new_only: bool = False
    """Exclude watched lectures."""


class PredictParameters(Parameters):
    """Predict the tails of a head, or the heads of a tail, with probabilities and paths."""

    relation: Text
    """The relation's name."""
    head: Text | None = None
    """The id or name of the head, to predict tails."""
    tail: Text | None = None
    """The id or name of the tail, to predict heads."""
    k: int = Field(10, ge=1, le=MAX_K)
    """Number of results."""
    evidence: int = Field(DEFAULT_PATH_COUNT, ge=0, le=_MAX_EVIDENCE_PATHS)
    """Maximum number of supporting paths for each result."""


def _resolve_similar(state: ServingState, request: SimilarParameters) -> NodeQuery | list[Match]:
    context, index = state.context, state.context.similarity
    courses = context.find_course_nodes(request.course)
    if request.node is None:
        texts = [request.text or ""]
        return index.build_matches(index.query_texts(texts, request.k, request.type, courses))
    index.get_type_rows(request.type)  # raises here, so that it fails only this request
    return NodeQuery(context.get_node_finder()(request.node), request.k, request.type, courses)


def _run_similar(state: ServingState, items: list[NodeQuery | list[Match]]) -> list[list[Match]]:
    queries = [item for item in items if isinstance(item, NodeQuery)]
    results = iter(state.context.similarity.find_similar_nodes(queries))
    return [next(results) if isinstance(item, NodeQuery) else item for item in items]


def _run_search(state: ServingState, request: SearchParameters) -> list[PassageMatch]:
    return search_passages(state.context, request.q, request.k, request.course)


def _run_path(state: ServingState, request: PathParameters) -> list[PathStep]:
    return find_path(state.context, state.context.get_prerequisites(), request.goal, request.known)


def _resolve_history(state: ServingState, request: RecommendParameters) -> HistoryQuery:
    find_node = state.context.get_node_finder(LECTURE)
    history = [
        name
        for item in request.history
        for name in (
            item.split(",") if "," in item and not find_node.find_matches(item) else [item]
        )
    ]
    if len(history) > MAX_LIST_LENGTH:
        raise InputError(f"history must have <= {MAX_LIST_LENGTH} lectures, got {len(history)}.")
    return state.recommender.resolve_query(history, request.k, request.new_only, request.course)


def _run_recommend(state: ServingState, queries: list[HistoryQuery]) -> list[list[Match]]:
    return state.recommender.recommend_for_queries(queries)


def _resolve_link_query(state: ServingState, request: PredictParameters) -> LinkQuery:
    query = state.context.links.resolve_query(request.relation, request.head, request.tail)
    return query._replace(k=request.k, path_count=request.evidence)


def _run_predict(state: ServingState, queries: list[LinkQuery]) -> list[list[LinkMatch]]:
    return state.context.links.answer_queries(queries)


QUERY_ROUTES: list[QueryRoute[Any]] = [
    QueryRoute("similar", SimilarParameters, Match, _resolve_similar, _run_similar, 32),
    QueryRoute("search", SearchParameters, PassageMatch, _run_search),
    QueryRoute("path", PathParameters, PathStep, _run_path, max_coalesced=8),
    QueryRoute("recommend", RecommendParameters, Match, _resolve_history, _run_recommend, 32),
    QueryRoute("predict", PredictParameters, LinkMatch, _resolve_link_query, _run_predict, 32),
]


def register_routes(app: FastAPI, settings: ServerSettings) -> None:
    """Add every query, and the warm-ups that build its indexes."""
    for route in QUERY_ROUTES:
        add_query_routes(app, route)
    app.state.warm_ups += [
        _warm_similar,
        _warm_text_model,
        _warm_search,
        _warm_path,
        _warm_recommend,
        _warm_predict,
    ]


def _warm_similar(state: ServingState) -> None:
    context = state.context
    for node_types in ((), (CONCEPT, LECTURE), (LECTURE,), (COURSE,)):
        context.get_node_finder(*node_types).find_matches("")  # a miss builds the name index
    context.similarity.prepare_quantized_scan()
    context.similarity.find_similar_nodes([NodeQuery(0)])
    if courses := context.graph.types.get(COURSE) if context.graph.curriculum else None:
        context.similarity.find_similar_nodes([NodeQuery(0, courses=(courses[0],))])


def _warm_text_model(state: ServingState) -> None:
    if state.context.table.settings.get("encoder"):
        state.context.similarity.query_texts([state.context.graph.get_document(0)[:100] or "a"])


def _warm_search(state: ServingState) -> None:
    state.context.passage_search.warm_up()


def _warm_path(state: ServingState) -> None:
    graph = state.context.course_graph
    guide = state.context.get_prerequisites().path_planner.guide
    if parents := next(filter(None, map(guide.get_external_parents, graph.concept_nodes)), None):
        guide.get_external_mentions(parents[0])  # reads all of the text on first use
    for node in graph.concept_nodes[:: 1 + len(graph.concept_nodes) // _WARM_UP_PATH_COUNT]:
        _run_path(state, PathParameters(goal=f"{CONCEPT}:{graph.ids[node]}"))


def _warm_predict(state: ServingState) -> None:
    """Warm up link models only: for other tables, the route is rarely used and loads numba."""
    if state.context.table.relation_vectors is not None:
        head, relation, _ = state.context.graph.edges[0].tolist()
        _run_predict(state, [LinkQuery(head, relation)])


def _warm_recommend(state: ServingState) -> None:
    _ = state.recommender
