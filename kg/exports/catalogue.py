"""Export of a course graph as the tables from which it can be rebuilt."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from kg.anchors import format_anchors_cell
from kg.construction.edges import build_concept_matcher, build_tag_matrix, tag_lectures
from kg.graph import CONCEPT, COURSE, LECTURE, CourseGraph, Curriculum, Graph, require_course_graph
from kg.io.atomic import open_with_deferred_errors
from kg.io.spreadsheet import (
    ANCHORS_COLUMN,
    ESCAPE_FLAG_COLUMN,
    LIST_SEPARATORS,
    TAGGED_FROM_TEXT,
    encode_cells,
    format_continuation_name,
    format_list,
)
from kg.ontology.linking import link_by_words
from kg.ontology.loading import load_ontology
from kg.utils.arrays import Bools, Ints
from kg.utils.sparse import get_nonzero_entries

MAX_ROWS = 1_048_575  # a worksheet's limit, less the header row

TextColumns = Mapping[str, Sequence[str]]


def write_catalogue(graph: Graph, directory: Path) -> None:
    """Write each non-empty table of `graph` into `directory`."""
    for name, frame in _build_tables(require_course_graph(graph)).items():
        if len(frame) > MAX_ROWS and name == "views":
            with open_with_deferred_errors(directory / f"{name}.parquet") as file:
                frame.write_parquet(file)
        elif len(frame):
            with open_with_deferred_errors(directory / f"{name}.csv") as file:
                # Without the byte order mark, Excel reads UTF-8 as its own code page.
                frame.write_csv(file, include_bom=True)


def _build_tables(graph: CourseGraph) -> dict[str, pl.DataFrame]:
    curriculum = graph.curriculum
    concepts, lectures, courses = (
        graph.ids[graph.get_node_slice(t)] for t in (CONCEPT, LECTURE, COURSE)
    )

    def get_node_columns(node_type: str, name: str, text: str) -> dict[str, list[str]]:
        span = graph.get_node_slice(node_type)
        return {"id": graph.ids[span], name: graph.names[span], text: graph.texts[span]}

    tags = build_tag_matrix(graph)
    is_text_tagged = _find_text_tagged_lectures(graph, curriculum, tags)
    explicit_tags = get_nonzero_entries(tags)[0]
    explicit_tags = explicit_tags[~is_text_tagged[explicit_tags[:, 0]]]
    course_tags, labels = curriculum.course_tags, curriculum.prerequisites
    verdicts = curriculum.corrections.resolve_verdicts(concepts)
    lecture_columns = {
        "course": _gather_values(courses, curriculum.lecture_course),
        "module": _gather_values([*curriculum.module_titles, ""], curriculum.lecture_module),
        **get_node_columns(LECTURE, "title", "text"),
        "url": curriculum.lecture_urls,
        "platform_keys": [format_list(keys, "|") for keys in curriculum.lecture_keys],
        "tagged_from": [TAGGED_FROM_TEXT * flag for flag in is_text_tagged.tolist()]
        * (not is_text_tagged.all()),
        ANCHORS_COLUMN: list(
            map(
                format_anchors_cell,
                curriculum.lecture_anchors,
                graph.texts[graph.get_node_slice(LECTURE)],
            )
        ),
    }
    lists = {
        column: [format_list(items, separators) for items in curriculum.concept_lists[column]]
        for column, separators in LIST_SEPARATORS.items()
    }
    return {
        "courses": _encode_frame(get_node_columns(COURSE, "title", "description")),
        "lectures": _encode_frame(
            {"id": lectures} | _drop_empty_columns(lecture_columns, "title", "text")
        ),
        "concepts": _rank_concepts(
            graph,
            tags,
            _drop_empty_columns(
                get_node_columns(CONCEPT, "name", "description") | lists, "aliases"
            ),
        ),
        "tags": _encode_frame(
            {
                "concept": _gather_values(concepts, explicit_tags[:, 1])
                + _gather_values(concepts, course_tags[:, 1]),
                "lecture": _gather_values(lectures, explicit_tags[:, 0]) + [""] * len(course_tags),
                "course": [""] * len(explicit_tags) + _gather_values(courses, course_tags[:, 0]),
            }
        ),
        "prerequisites": _encode_frame(
            {
                "prerequisite": _gather_values(concepts, labels[:, 0]),
                "concept": _gather_values(concepts, labels[:, 1]),
                "label": _gather_values(["0", "1"], labels[:, 2]),
            }
        ),
        "views": _build_views_frame(curriculum, lectures),
        # As labels, the verdicts could train the model. Other corrections are in the tables above.
        "corrections": _encode_frame(
            {
                "action": _gather_values(["reject", "accept"], verdicts[:, 2]),
                "subject": _gather_values(concepts, verdicts[:, 0]),
                "object": _gather_values(concepts, verdicts[:, 1]),
            }
        ),
    }


def _rank_concepts(
    graph: CourseGraph, tags: sparse.csr_array, columns: TextColumns
) -> pl.DataFrame:
    """Add each concept's counts, origin and link, and sort by TF-IDF summed over the lectures."""
    ontology = load_ontology(graph.curriculum.ontology)
    lecture_counts = np.bincount(tags.indices, minlength=tags.shape[1])
    weights = tags.log1p().sum(axis=0) * np.log1p(tags.shape[0] / np.maximum(lecture_counts, 1))
    links = link_by_words(graph, tags, ontology)
    origins = graph.curriculum.concept_origins or [""] * len(weights)
    annotations = {
        "mention_count": list(map(str, tags.sum(axis=0).astype(int).tolist())),
        "lecture_count": list(map(str, lecture_counts.tolist())),
        "origin": [origin or "listed" for origin in origins],
        "ontology": _gather_values([*ontology.ids, ""], links.concepts),
        "confidence": [f"{value:.2f}" * (value > 0) for value in links.confidences.tolist()],
    }
    return _encode_frame({**columns, **annotations})[np.argsort(-weights, kind="stable")]


def _find_text_tagged_lectures(
    graph: CourseGraph, curriculum: Curriculum, tags: sparse.csr_array
) -> Bools:
    """Return a mask of the lectures of courses whose tags equal the mentions in their text."""
    course = curriculum.lecture_course

    def compare_tags(mentions: sparse.csr_array) -> Bools:
        differing = get_nonzero_entries(mentions != tags)[0][:, 0]
        return ~np.isin(course, [*course[differing], *curriculum.course_tags[:, 0]])

    if not len(course):
        return np.zeros(0, bool)
    if not len(curriculum.course_tags) and (is_equal := compare_tags(tag_lectures(graph))).all():
        return is_equal
    # Beside a tags table, a title counts even if the text opens with it.
    span = graph.get_node_slice(LECTURE)
    return compare_tags(
        build_concept_matcher(graph).count_mentions(
            list(map("{}. {}".format, graph.names[span], graph.texts[span]))
        )
    )


def _build_views_frame(curriculum: Curriculum, lecture_ids: list[str]) -> pl.DataFrame:
    views = curriculum.views
    indices = pl.Series(np.repeat(np.arange(len(views)) + 1, np.diff(views.offsets)))
    learners = "learner-" + indices.cast(pl.String).str.zfill(len(str(len(views))))
    return _encode_frame({"lecture": lecture_ids})[views.lectures].select(
        learners.alias("learner"), pl.all()
    )


def _gather_values(values: Sequence[str], indices: Ints) -> list[str]:
    return [values[index] for index in indices.tolist()]


def _drop_empty_columns(columns: TextColumns, *required: str) -> dict[str, Sequence[str]]:
    return {
        name: cells
        for name, cells in columns.items()
        if any(cells) or name in ("id", "description", "module", *required)
    }


def _encode_frame(columns: TextColumns) -> pl.DataFrame:
    """Encode every cell for spreadsheets. Continuation columns and the escape flag come last."""
    row_count = len(next(iter(columns.values())))
    main_columns: dict[str, list[str | None]] = {}
    continuations: dict[str, list[str | None]] = {}
    flags: list[str | None] = [None] * row_count
    for name, texts in columns.items():
        forced = _find_cells_to_escape(name, texts)
        encoded = {text: encode_cells(text, text in forced) for text in set(texts)}
        for index in range(max(map(len, encoded.values()), default=1)):
            cells = ["".join(encoded[text][index : index + 1]) or None for text in texts]
            (continuations if index else main_columns)[format_continuation_name(name, index)] = (
                cells
            )
        for row, text in enumerate(texts):
            flags[row] = flags[row] if encoded[text] == [text] else "yes"
    frame = main_columns | continuations | ({ESCAPE_FLAG_COLUMN: flags} if any(flags) else {})
    return pl.DataFrame(frame, dict.fromkeys(frame, pl.String))


def _find_cells_to_escape(column: str, texts: Sequence[str]) -> set[str]:
    """Return the cells that the reader would reject as empty or unify with another spelling."""
    if column != "module":
        return {""} if column in ("name", "title") else set()
    spellings = {text: text.casefold().removesuffix(".") for text in set(texts) if text}
    counts = Counter(spellings.values())
    return {text for text, spelling in spellings.items() if counts[spelling] > 1}
