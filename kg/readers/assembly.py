"""Assembly of the tables of all sources into one validated catalogue."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from kg.catalogue import Catalogue, NodeEntries
from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.graph import Curriculum
from kg.io.spreadsheet import LIST_SEPARATORS
from kg.readers.merge import (
    build_unambiguous_mapping,
    merge_concepts,
    merge_courses,
    merge_lectures,
    remap_ids,
)
from kg.readers.positions import extract_urls_and_anchors
from kg.readers.tabular.cells import is_inferred, parse_labels
from kg.readers.tabular.labels import extract_labels, resolve_node_indices
from kg.readers.tabular.sheets import Sheet, concatenate_sheets
from kg.readers.tabular.source_tables import SourceTables
from kg.readers.tabular.tables import find_first_occurrences, parse_list_columns, sort_lectures
from kg.readers.tabular.views import build_views, redact_file_name
from kg.utils.arrays import Ints
from kg.utils.text import format_count, format_examples
from kg.views import Views


def assemble_catalogue(sources: Sequence[SourceTables]) -> Catalogue:
    """Merge `sources`, which may be empty, and resolve their labels and views."""
    merged = MergedSources(sources)
    return merged.add_labels_and_views(merged.catalogue)


class MergedSources:
    """The tables of all sources, merged once.

    `catalogue` has the nodes and tags. Labels may name concepts that are mined afterwards, so
    `add_labels_and_views` is a separate step.
    """

    def __init__(self, sources: Sequence[SourceTables]) -> None:
        _require_nodes(sources)
        self._sources, self._diagnostics = sources, Diagnostics()
        self._courses = merge_courses(sources, self._diagnostics)
        self._lectures = merge_lectures(sources, self._courses, self._diagnostics)
        self._concepts = merge_concepts([_prepare_concepts(source, sources) for source in sources])

        lecture_sheet, concept_sheet = _group_by_course(self._lectures.sheet), self._concepts.sheet
        if len(concept_sheet):
            concept_sheet = Sheet(concept_sheet.path, concept_sheet.frame.sort("id"))
        lectures = _extract_nodes(lecture_sheet, "title", "text")
        concepts = _extract_nodes(concept_sheet, "name", "description")
        courses = self._extract_courses(lecture_sheet)
        lecture_keys = self._index_lecture_keys(lecture_sheet)

        tag_sheet = concatenate_sheets(self._remap_sheets("tags"))
        lecture_tags, course_tags = _extract_tags(tag_sheet, concepts, lectures, courses)
        course_ids = lecture_sheet.get_column("course")
        lecture_module, module_titles = _extract_modules(lecture_sheet)
        urls, anchors = extract_urls_and_anchors(lecture_sheet, lectures.texts, self._diagnostics)
        curriculum = Curriculum(
            lecture_course=resolve_node_indices(course_ids, courses.ids).to_numpy(),
            lecture_module=lecture_module,
            module_titles=module_titles,
            course_tags=course_tags,
            concept_lists={name: _get_lists(concept_sheet, name) for name in LIST_SEPARATORS},
            prerequisites=np.zeros((0, 3), np.int32),
            skipped_labels=0,
            views=Views(),
            lecture_urls=urls,
            lecture_anchors=anchors,
        )
        self.catalogue = Catalogue(
            concepts,
            lectures,
            courses,
            curriculum,
            lecture_tags if len(tag_sheet) else None,
            diagnostics=[],
            lecture_keys=lecture_keys,
            marked_terms=_get_lists(lecture_sheet, "terms"),
            untagged_lectures=_find_untagged_lectures(lecture_sheet, curriculum, lecture_tags),
        )

    def find_lectures_without_concepts(self) -> list[int]:
        """Return the indices of the lectures whose source has no concept list and no tags.

        A list or tags in a source without lectures apply to all sources.
        """
        if any(
            not source.get_sheets("lectures")
            and (source.get_sheets("concepts") or source.get_sheets("tags"))
            for source in self._sources
        ):
            return []
        ids_and_titles = {
            row
            for source in self._sources
            if not _provides_concepts(source)
            for sheet in source.get_sheets("lectures")
            for row in zip(
                sheet.get_column("id"), sheet.get_column("title").fill_null(""), strict=True
            )
        }
        # Merging may change a lecture's id, but the original id remains its first key.
        rows = zip(self.catalogue.lecture_keys, self.catalogue.lectures.names, strict=True)
        return [i for i, (keys, title) in enumerate(rows) if (keys[0], title) in ids_and_titles]

    def add_labels_and_views(self, catalogue: Catalogue) -> Catalogue:
        """Resolve labels and views against `catalogue`, and prepend the sources' diagnostics."""
        mined_count = len(catalogue.concepts) - len(self.catalogue.concepts)
        curriculum, diagnostics = (
            catalogue.curriculum,
            _describe_sources(self._sources, mined_count),
        )
        diagnostics.extend(self._diagnostics)
        if sheets := self._remap_sheets("prerequisites"):
            rows, unknown_count = _merge_labels(sheets, catalogue.concepts, diagnostics)
            curriculum = replace(curriculum, prerequisites=rows, skipped_labels=unknown_count)
        views = self._merge_views(catalogue.lectures.ids, diagnostics)
        return replace(
            catalogue,
            curriculum=replace(curriculum, views=views),
            diagnostics=[*diagnostics, *catalogue.diagnostics],
        )

    def _extract_courses(self, lectures: Sheet) -> NodeEntries:
        """Return the courses in the order of their lectures, then those without lectures."""
        used_ids = lectures.get_column("course").unique(maintain_order=True).to_list()
        listed = _extract_nodes(self._courses.sheet, "title", "description")
        titles = dict(zip(listed.ids, listed.names, strict=True))
        texts = dict(zip(listed.ids, listed.texts, strict=True))
        unlisted_ids = [id_ for id_ in used_ids if id_ not in titles]
        if unlisted_ids and any(
            source.get_sheets("courses") and not source.is_export for source in self._sources
        ):
            self._diagnostics.report_doubtful(
                self._courses.sheet.path.name,
                f"lacks {format_count(len(unlisted_ids), 'course')} that lectures name "
                f"({format_examples(unlisted_ids)}); the id serves as the title",
            )
        ids = used_ids + sorted(titles.keys() - set(used_ids))
        return NodeEntries(
            ids, [titles.get(id_, id_) for id_ in ids], [texts.get(id_, "") for id_ in ids]
        )

    def _index_lecture_keys(self, lectures: Sheet) -> list[list[str]]:
        """Build the mappings from keys to lecture ids, and return the keys of each lecture."""
        source_ids, platform_keys = lectures.get_column("own_id"), _get_lists(lectures, "keys")
        lecture_keys = [
            list(dict.fromkeys([source_id, *keys]))
            for source_id, keys in zip(source_ids, platform_keys, strict=True)
        ]
        rows = list(zip(*map(lectures.get_column, ("id", "course")), lecture_keys, strict=True))
        self._id_by_key = build_unambiguous_mapping(
            (key, id_) for id_, _, keys in rows for key in keys
        ) | {id_: id_ for id_, _, _ in rows}
        self._id_by_course_key = build_unambiguous_mapping(
            (f"{course}\n{key}", id_) for id_, course, keys in rows for key in keys
        ) | {f"{course}\n{keys[0]}": id_ for id_, course, keys in rows}
        return lecture_keys

    def _remap_sheets(self, table: str) -> list[Sheet]:
        return [
            self._remap_references(sheet, source_index)
            for source_index, source in enumerate(self._sources)
            for sheet in source.get_sheets(table)
        ]

    def _remap_references(self, sheet: Sheet, source_index: int) -> Sheet:
        """Replace one source's ids in tags, labels or views with those of the merged catalogue."""
        sheet = remap_ids(sheet, "course", self._courses.get_id_mapping(source_index))
        if sheet.has_column("concept"):
            mapping = self._concepts.get_id_mapping(source_index)
            sheet = remap_ids(remap_ids(sheet, "concept", mapping), "prerequisite", mapping)
        if not sheet.has_column("lecture"):
            return sheet
        keys, mapping = sheet.get_column("lecture"), self._lectures.id_mappings[source_index]
        sheet = remap_ids(sheet, "lecture", self._id_by_key | mapping)
        if not sheet.has_column("course"):
            return sheet
        ids = (sheet.get_column("course") + "\n" + keys).replace_strict(
            self._id_by_course_key, default=None, return_dtype=pl.String
        )
        return sheet.with_columns(lecture=ids.fill_null(sheet.get_column("lecture")))

    def _merge_views(self, lecture_ids: list[str], diagnostics: Diagnostics) -> Views:
        """Concatenate all histories. A learner id identifies a learner only within its source."""
        histories = [Views()]
        for index, source in enumerate(self._sources):
            sheets = [self._remap_references(sheet, index) for sheet in source.get_sheets("views")]
            for has_times in (True, False):
                if group := [sheet for sheet in sheets if sheet.has_values("time") == has_times]:
                    sheet = concatenate_sheets(group)
                    histories.append(build_views(sheet, lecture_ids, diagnostics)[1])
            if len(source.views):
                lectures = source.get_sheets("lectures")[0].with_columns(lecture=pl.col("id"))
                ids = self._remap_references(lectures, index).get_column("lecture")
                indices = resolve_node_indices(ids, lecture_ids).to_numpy()
                histories.append(Views(indices[source.views.lectures], source.views.offsets))
        return Views.concatenate(histories)


def _require_nodes(sources: Sequence[SourceTables]) -> None:
    sheets = [sheet for source in sources for group in source.sheets.values() for sheet in group]
    if sheets and not any(
        source.get_sheets("lectures") or source.get_sheets("concepts") for source in sources
    ):
        raise InputError(
            f"{sheets[0].path}: there is no lectures or concepts table beside it. "
            "Add one, such as lectures.csv with the columns id, course and title."
        )


def _describe_sources(sources: Sequence[SourceTables], mined_count: int) -> Diagnostics:
    """Return the readers' diagnostics, and row counts that the graph's own counts do not show."""
    diagnostics = Diagnostics()
    first_mined = next(
        (s for s in sources if s.get_sheets("lectures") and not _provides_concepts(s)), None
    )
    for source in sources:
        for table, sheets in source.sheets.items():
            if source.is_export or (len(sources) == 1 and len(sheets) == 1):
                continue
            for sheet in sheets:
                name = sheet.path.name
                if sheet.has_column("learner"):
                    name = redact_file_name(name, sheet.get_column("learner"))
                diagnostics.report_read(name, f"a {table} table: {format_count(len(sheet), 'row')}")
        if source is first_mined and mined_count and len(sources) > 1 and not source.is_export:
            message = f"a concepts table: {format_count(mined_count, 'row')}"
            diagnostics.report_read("the mined concepts", message)
        diagnostics.extend(source.diagnostics)
    return diagnostics


def _provides_concepts(source: SourceTables) -> bool:
    """Return whether `source` has tags or a concept list. A glossary needs a term per lecture."""
    concept_count, lecture_count = (
        sum(map(len, source.get_sheets(table))) for table in ("concepts", "lectures")
    )
    has_list = concept_count >= lecture_count if source.is_export else source.get_sheets("concepts")
    return bool(has_list or source.get_sheets("tags"))


def _prepare_concepts(source: SourceTables, sources: Sequence[SourceTables]) -> SourceTables:
    """Parse the list columns of the concepts. Tags define the concepts if no list applies."""
    sheets = source.get_sheets("concepts")
    has_shared_list = any(
        other.get_sheets("concepts")
        and not (source.get_sheets("lectures") and other.get_sheets("lectures"))
        for other in sources
    )
    if not sheets and not has_shared_list and source.get_sheets("tags"):
        tags = concatenate_sheets(source.get_sheets("tags"))
        names = tags.get_column("concept").unique().sort()
        frame = pl.DataFrame({"id": names, "name": names}).with_row_index("row")
        sheets = [Sheet(tags.path, frame)]
    return replace(source, sheets={"concepts": list(map(parse_list_columns, sheets))})


def _group_by_course(lectures: Sheet) -> Sheet:
    """Group lectures by course, in file order unless unique positions span several files."""
    if not len(lectures):
        return lectures
    courses = [Sheet(lectures.path, rows) for rows in lectures.frame.partition_by("course")]
    for index, course in enumerate(courses):
        positions = course.get_column("position")
        is_numbered = not positions.has_nulls() and positions.is_unique().all()
        if is_numbered and course.frame.n_unique(["source", "sheet"]) > 1:
            courses[index] = sort_lectures(course)
    return Sheet(lectures.path, pl.concat(course.frame for course in courses))


def _merge_labels(
    sheets: Sequence[Sheet], concepts: NodeEntries, diagnostics: Diagnostics
) -> tuple[Ints, int]:
    """Return the result of `extract_labels` for all `sheets` together."""
    labeled = [sheet.with_columns(label=parse_labels(sheet).cast(pl.String)) for sheet in sheets]
    labels = extract_labels(concatenate_sheets(labeled), concepts.ids, concepts.names, diagnostics)
    for sheet in sheets:
        if is_inferred(sheet) and not sheet.has_column("label"):
            diagnostics.report_doubtful(
                sheet.path.name,
                "was written by kg prerequisites, and its rows now count as your labels. "
                "Move it away unless you have reviewed it",
            )
    return labels


def _find_untagged_lectures(lectures: Sheet, curriculum: Curriculum, tags: Ints) -> list[int]:
    """Return the indices of the lectures of those sources in which nothing has a tag."""
    sources = lectures.get_column("source").to_numpy()
    is_tagged = np.isin(curriculum.lecture_course, curriculum.course_tags[:, 0])
    is_tagged[tags[:, 0]] = True
    return np.flatnonzero(~np.isin(sources, sources[is_tagged])).tolist()


def _get_lists(sheet: Sheet, column: str) -> list[list[str]]:
    return [cell or [] for cell in sheet.get_column(column).to_list()]


def _extract_nodes(sheet: Sheet, name_column: str, text_column: str) -> NodeEntries:
    columns = map(sheet.get_column, ("id", name_column, text_column))
    return NodeEntries(*(column.fill_null("").to_list() for column in columns))


def _extract_modules(lectures: Sheet) -> tuple[Ints, list[str]]:
    """Return the module index of each lecture, or -1, and the module titles."""
    titles = lectures.get_column("module")
    has_module = titles.is_not_null().to_numpy()
    indices = np.full(len(lectures), -1, np.int32)
    first_rows, indices[has_module] = np.unique(
        find_first_occurrences(lectures, "course", "module")[has_module], return_inverse=True
    )
    return indices, titles.gather(first_rows).to_list()


def _extract_tags(
    sheet: Sheet, concepts: NodeEntries, lectures: NodeEntries, courses: NodeEntries
) -> tuple[Ints, Ints]:
    """Return the distinct (lecture, concept) and (course, concept) rows, sorted, as int32."""
    sheet.reject_invalid_rows(
        sheet.get_column("lecture").is_null() & sheet.get_column("course").is_null(),
        "concept",
        "the tag {} has no lecture and no course. Give a 'lecture' or a 'course' column and cell.",
    )
    indices = {}
    for column, nodes in (("concept", concepts), ("lecture", lectures), ("course", courses)):
        cells = sheet.get_column(column)
        indices[column] = resolve_node_indices(
            cells, nodes.ids, nodes.names if column == "concept" else ()
        )
        sheet.reject_invalid_rows(
            indices[column].is_null() & cells.is_not_null(),
            column,
            f"there is no {column} {{}}. Add it to the {column}s table, or delete the tag.",
        )
    frame = pl.DataFrame(indices)

    def select_pairs(column: str) -> Ints:
        distinct = frame.select(column, "concept").drop_nulls().unique()
        return distinct.sort(column, "concept").to_numpy().astype(np.int32)

    return select_pairs("lecture"), select_pairs("course")
