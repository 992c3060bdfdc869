"""The build step that adds mined concepts to a catalogue."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kg.catalogue import Catalogue, NodeEntries
from kg.construction.edges import build_concept_matcher
from kg.diagnostics import Diagnostic
from kg.mining.concept import MinedConcept
from kg.mining.corpus import Lecture
from kg.mining.ranking import ranked_concepts
from kg.readers.tabular.source_tables import make_unique_name
from kg.utils.text import format_count, format_examples

_MAX_NAMED_SUBJECTS = 3


def add_mined_concepts(
    catalogue: Catalogue, lecture_indices: Sequence[int], max_count: int | None = None
) -> Catalogue:
    """Add at most `max_count` concepts that are mined from the lectures at `lecture_indices`.

    If `max_count` is None, the limit depends on the amount of text.
    """
    courses = group_lectures_by_course(catalogue, lecture_indices)
    mined = ranked_concepts(courses, max_count, catalogue.curriculum.ontology)
    if not (mined := _drop_listed_concepts(mined, catalogue)):
        return catalogue
    names, used_ids = [concept.name for concept in mined], dict.fromkeys(catalogue.concepts.ids, 1)
    name_counts, ids, definitions = Counter(map(str.casefold, names)), [], []
    for concept in mined:
        # Homonyms are told apart by the subject in the id, and by the ontology's definition.
        subject = concept.ontology_id.partition(":")[0] * (name_counts[concept.name.casefold()] > 1)
        ids.append(make_unique_name(concept.name + f" ({subject})" * bool(subject), used_ids))
        definitions.append(concept.ontology_definition if subject else concept.definition)
    subjects = Counter(c.ontology_id.partition(":")[0] for c in mined if c.ontology_id)
    main_subjects = ", ".join(subject for subject, _ in subjects.most_common(_MAX_NAMED_SUBJECTS))
    diagnostic = Diagnostic(
        "read",
        f"the text of {format_count(len(lecture_indices), 'lecture')}",
        f"and mined {format_count(len(mined), 'concept')}, "
        f"{sum(map(bool, definitions)):,} with a definition: {format_examples(names, 5)}"
        + f"; the ontology has {subjects.total():,} of them, most in {main_subjects}"
        * bool(subjects),
    )
    aliases = [list(dict.fromkeys(concept.aliases)) for concept in mined]
    origins = ["ontology" if concept.ontology_id else "mined" for concept in mined]
    return replace(
        catalogue.add_concepts(NodeEntries(ids, names, definitions), aliases, origins),
        diagnostics=[*catalogue.diagnostics, diagnostic],
    )


def group_lectures_by_course(
    catalogue: Catalogue, lecture_indices: Iterable[int]
) -> list[list[Lecture]]:
    """Return the lectures at `lecture_indices` as one list per course, the miner's input."""
    courses: list[list[Lecture]] = [[] for _ in catalogue.courses.ids]
    titles, texts = catalogue.lectures.names, catalogue.lectures.texts
    for index in lecture_indices:
        lecture = Lecture(titles[index], texts[index], catalogue.marked_terms[index])
        courses[catalogue.curriculum.lecture_course[index]].append(lecture)
    return courses


def _drop_listed_concepts(mined: list[MinedConcept], catalogue: Catalogue) -> list[MinedConcept]:
    """Drop each concept that has a spelling which fully matches a concept of `catalogue`."""
    if not catalogue.concepts:
        return mined
    matcher = build_concept_matcher(catalogue)
    names = [concept.name for concept in mined for _ in concept.spellings]
    spellings = [spelling for concept in mined for spelling in concept.spellings]
    # A match spans a spelling if it is lost when the first or the last character is replaced.
    intact, without_first, without_last = (
        matcher.count_mentions([template.format(text[span]) for text in spellings]).sign()
        for template, span in (("{}", slice(None)), ("0{}", slice(1, None)), ("{}0", slice(-1)))
    )
    match_counts = (intact > without_first + without_last).sum(axis=1)
    listed_names = {name for name, count in zip(names, match_counts, strict=True) if count}
    return [concept for concept in mined if concept.name not in listed_names]
