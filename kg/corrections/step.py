"""The build step that applies corrections to a catalogue."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kg.catalogue import Catalogue, NodeEntries
from kg.construction.edges import build_concept_matcher, build_edgeless_graph
from kg.construction.tagging import ConceptMatcher
from kg.correction_rows import Correction, CorrectionRecord, remap_labels
from kg.corrections.editor import ADDED_ORIGIN, CatalogueEditor, InapplicableRowError
from kg.diagnostics import Diagnostics
from kg.graph import LECTURE
from kg.lookup import normalize_query
from kg.utils.arrays import Ints
from kg.utils.sparse import get_nonzero_entries
from kg.utils.text import format_count, format_examples, truncate_text

MAX_REPORTED_ROWS = 200


def apply_corrections(
    catalogue: Catalogue,
    tables: Mapping[str, Sequence[Correction]],
    add_labels: Callable[[Catalogue], Catalogue],
) -> Catalogue:
    """Apply the rows of `tables` in order, and report those that do not apply.

    Args:
        catalogue: The listed and the mined concepts, with their tags.
        tables: The rows of each table, by the name under which it is reported.
        add_labels: Resolves the sources' labels. It is called while added, removed and merged
            concepts all exist, so a label may name any of them.
    """
    rows = [row for table in tables.values() for row in table]
    catalogue, inactive, mentioned = _insert_inactive_concepts(catalogue, rows)
    editor, diagnostics, causes = CatalogueEditor(catalogue, inactive, mentioned), Diagnostics(), []
    for name, table in tables.items():
        causes += _apply_table(editor, name, table, diagnostics)
    record = _build_record(catalogue, editor, rows, causes)

    # Where the id repeats the old name, a label can use both the old name and the new one.
    concepts = catalogue.concepts
    label_names = [
        new_name if old_name.casefold() == id_.casefold() else old_name
        for id_, old_name, new_name in zip(concepts.ids, concepts.names, editor.names, strict=True)
    ]
    catalogue = add_labels(replace(catalogue, concepts=replace(concepts, names=label_names)))
    catalogue = _rewrite_catalogue(catalogue, editor)
    return replace(
        _tag_added_concepts(catalogue),
        curriculum=replace(catalogue.curriculum, corrections=record),
        diagnostics=[*catalogue.diagnostics, *diagnostics],
    )


def _insert_inactive_concepts(
    catalogue: Catalogue, rows: Sequence[Correction]
) -> tuple[Catalogue, list[int], set[int]]:
    """Insert a concept for each new name in `rows` that a row adds or a lecture mentions.

    Returns the catalogue, the indices of these concepts, and those of the mentioned ones.
    """
    existing = set(map(normalize_query, [*catalogue.concepts.ids, *catalogue.concepts.names]))
    rows = [row for row in rows if not row.find_error()]
    added = [row.subject for row in rows if row.action == "add"]
    objects = [row.object for row in rows if row.object and row.action != "rename"]
    by_key: dict[str, str] = {}
    for name in (*added, *(row.subject for row in rows), *objects):
        if (key := normalize_query(name)) not in existing:
            by_key.setdefault(key, name)
    if not (names := list(by_key.values())):
        return catalogue, [], set()
    documents = build_edgeless_graph(catalogue).get_documents(LECTURE)
    mentions = ConceptMatcher([[name] for name in names]).count_mentions(documents)
    mentioned = {names[index] for index in np.unique(mentions.indices).tolist()}
    ids = sorted(mentioned | set(added).intersection(names))
    entries = NodeEntries(ids, ids, [""] * len(ids))
    catalogue = catalogue.add_concepts(entries, [[] for _ in ids], [ADDED_ORIGIN] * len(ids))
    indices = {id_: index for index, id_ in enumerate(catalogue.concepts.ids)}
    return catalogue, [indices[id_] for id_ in ids], {indices[id_] for id_ in mentioned}


def _apply_table(
    editor: CatalogueEditor, name: str, rows: Sequence[Correction], diagnostics: Diagnostics
) -> list[str]:
    """Apply and report `rows`, and return for each why it does not apply, or ""."""
    causes = []
    for row in rows:
        try:
            editor.apply_row(row)
            causes.append("")
        except InapplicableRowError as error:
            causes.append(str(error))
    failures = [(row, cause) for row, cause in zip(rows, causes, strict=True) if cause]
    message = f"a corrections table: applied {len(rows) - len(failures):,} of "
    message += format_count(len(rows), "row")
    if matches := [f"{text} = {editor.names[i]}" for text, i in editor.inexact_matches.items()]:
        message += f"; matched by a variant or a synonym: {format_examples(matches, 10)}"
    if retained := [editor.names[index] for index in editor.retained]:
        message += f"; not mined, but kept for a row that needs it: {format_examples(retained, 10)}"
    editor.inexact_matches.clear()
    editor.retained.clear()
    diagnostics.report_read(name, message)
    for row, cause in failures[:MAX_REPORTED_ROWS]:
        cells = ", ".join(repr(truncate_text(cell)) for cell in (row.subject, row.object) if cell)
        description = f"{row.action} {cells}" if not row.find_error() else "the row"
        diagnostics.report_skipped(
            f"{name}, row {row.row}", f"{description} does not apply: {cause}"
        )
    if remaining := [str(row.row) for row, _ in failures[MAX_REPORTED_ROWS:]]:
        diagnostics.report_skipped(name, f"further rows that do not apply: {', '.join(remaining)}")
    return causes


def _build_record(
    catalogue: Catalogue, editor: CatalogueEditor, rows: list[Correction], causes: list[str]
) -> CorrectionRecord:
    ids, names = catalogue.concepts.ids, catalogue.concepts.names
    former_names, original_names = {}, {}
    for index, survivor in enumerate(map(editor.find_survivor, range(len(ids)))):
        if survivor == index and editor.names[index] != names[index]:
            former_names[names[index]], original_names[ids[index]] = ids[index], names[index]
        elif survivor not in (index, -1):
            former_names |= dict.fromkeys((ids[index], names[index]), ids[survivor])
    return CorrectionRecord(
        tuple(rows),
        tuple(causes),
        tuple(
            (ids[first], ids[second], label) for first, second, label in editor.collect_verdicts()
        ),
        former_names,
        original_names,
        {
            ids[index]: editor.lookup.ontology.ids[sense]
            for index, sense in editor.senses.items()
            if sense >= 0 and editor.find_survivor(index) == index
        },
    )


def _rewrite_catalogue(catalogue: Catalogue, editor: CatalogueEditor) -> Catalogue:
    """Retain the surviving concepts, and move tags and labels to them."""
    curriculum, indices = catalogue.curriculum, np.arange(len(catalogue.concepts))
    survivors = np.array([editor.find_survivor(index) for index in indices.tolist()], np.int32)
    retained = np.flatnonzero(survivors == indices)
    new_indices = np.where(survivors >= 0, retained.searchsorted(survivors), -1).astype(np.int32)
    is_merged = np.isin(survivors, survivors[survivors != indices])

    def select_retained[T](values: list[T]) -> list[T]:
        return [values[index] for index in retained.tolist()] if values else []

    def remap_tags(tags: Ints) -> Ints:
        tags = tags[new_indices[tags[:, 1]] >= 0]
        mask, tags = is_merged[tags[:, 1]], np.column_stack([tags[:, 0], new_indices[tags[:, 1]]])
        return np.concatenate([tags[~mask], np.unique(tags[mask], axis=0)])

    return replace(
        catalogue,
        concepts=NodeEntries(
            *map(select_retained, (catalogue.concepts.ids, editor.names, editor.texts))
        ),
        lectures=replace(catalogue.lectures, names=editor.titles),
        curriculum=replace(
            curriculum,
            course_tags=np.unique(remap_tags(curriculum.course_tags), axis=0),
            prerequisites=remap_labels(curriculum.prerequisites, new_indices),
            concept_lists={name: select_retained(lists) for name, lists in editor.lists.items()},
            concept_origins=select_retained(curriculum.concept_origins),
        ),
        lecture_tags=None if catalogue.lecture_tags is None else remap_tags(catalogue.lecture_tags),
    )


def _tag_added_concepts(catalogue: Catalogue) -> Catalogue:
    """Tag the added concepts in the lectures whose other tags are given, and not derived."""
    is_added = np.array(catalogue.curriculum.concept_origins, str) == ADDED_ORIGIN
    if catalogue.lecture_tags is None or not is_added.any():
        return catalogue
    documents = build_edgeless_graph(catalogue).get_documents(LECTURE)
    tags = get_nonzero_entries(build_concept_matcher(catalogue).count_mentions(documents))[0]
    tags = tags[is_added[tags[:, 1]] & ~np.isin(tags[:, 0], catalogue.untagged_lectures)]
    return replace(catalogue, lecture_tags=np.concatenate([catalogue.lecture_tags, tags]))
