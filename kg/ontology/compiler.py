"""Resolution of parsed subjects into one ontology, with checks for dangling names and cycles."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from itertools import chain

import numpy as np

from kg.errors import InputError
from kg.ontology.model import Ontology
from kg.ontology.parser import ConceptLine, Subject
from kg.ontology.spellings import build_spelling_index, count_word_roles
from kg.utils.arrays import Floats, compute_offsets
from kg.utils.text import normalize_name

_DAMPING = 0.6


def compile_ontology(
    builtin: Sequence[Subject], custom: Sequence[Subject], digest: str = ""
) -> Ontology:
    """Join the subjects. One of `custom` amends the built-in subject with the same key."""
    by_key = {subject.key: subject for subject in builtin}
    for subject in custom:
        base = by_key.get(subject.key)
        by_key[subject.key] = _amend_subject(base, subject) if base else subject
    subjects = list(by_key.values())
    offsets = compute_offsets([len(subject.sections) for subject in subjects]).tolist()
    lines = [
        (subject.key, offset + line.section, line)
        for subject, offset in zip(subjects, offsets, strict=False)
        for line in subject.lines
    ]
    concepts = [entry for entry in lines if not entry[2].target]
    names = _NameResolver([(key, line) for key, _, line in lines])
    spellings = [list(line.spellings) for _, _, line in concepts]
    references = []
    for key, section, line in lines:
        if line.target:
            concept = names.resolve_name(line.target, key, line)
            references.append((section, concept))
            spellings[concept] += [s for s in line.spellings if s not in spellings[concept]]
    parents = {
        concept: {names.resolve_name(name, key, line): None for name in line.prerequisites}
        for concept, (key, _, line) in enumerate(concepts)
    }
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = [concepts[concept][2] for concept in error.args[1]]
        custom_locations = {line.location for subject in custom for line in subject.lines}
        culprit = max(cycle, key=lambda line: line.location in custom_locations)
        raise InputError(
            f"{culprit.location}: the prerequisites form the cycle "
            f"{' -> '.join(repr(line.spellings[0]) for line in cycle)}. Remove one of them."
        ) from None
    custom_keys = {subject.key for subject in custom}
    edges = [(parent, concept) for concept in parents for parent in parents[concept]]
    word_keys, word_role_counts = count_word_roles(chain(*spellings))
    return Ontology(
        subject_keys=list(by_key),
        subject_titles=[subject.title for subject in subjects],
        is_custom_subject=np.array([key in custom_keys for key in by_key], bool),
        section_titles=[title for subject in subjects for title in subject.sections],
        section_subjects=np.repeat(np.arange(len(subjects)), np.diff(offsets)),
        names=[names[0] for names in spellings],
        definitions=[line.definition for _, _, line in concepts],
        alias_lists=[";".join(names[1:]) for names in spellings],
        attributes=_compute_attributes([line.level for _, _, line in concepts], parents, order),
        sections=np.array([section for _, section, _ in concepts], np.int32),
        references=np.array(references, np.int32).reshape(-1, 2),
        edges=np.array(edges, np.int32).reshape(-1, 2),
        spellings=build_spelling_index(spellings),
        word_keys=word_keys,
        word_role_counts=word_role_counts,
        digest=digest,
    )


def _compute_attributes(
    levels: list[int], parents: Mapping[int, Collection[int]], order: list[int]
) -> Floats:
    """Compute `Ontology.attributes`. In `order`, a concept follows its prerequisites."""
    ranks = [1.0] * len(order)
    for concept in reversed(order):
        for parent in parents[concept]:
            ranks[parent] += _DAMPING * ranks[concept] / len(parents[concept]) ** 0.5
    return np.column_stack([levels, np.log(ranks)]).astype(np.float32)


def _amend_subject(base: Subject, amendment: Subject) -> Subject:
    """Replace the lines of `base` that `amendment` names, and append its other lines."""
    lines = {normalize_name(line.spellings[0]): line for line in base.lines}
    for line in amendment.lines:
        old_line = lines.get(name := normalize_name(line.spellings[0]))
        section = old_line.section if old_line else len(base.sections) + line.section
        lines[name] = replace(line, section=section)
    return replace(base, sections=base.sections + amendment.sections, lines=list(lines.values()))


class _NameResolver:
    """Maps a name or alias within a subject to a concept index. Names take precedence."""

    def __init__(self, lines: Sequence[tuple[str, ConceptLine]]) -> None:
        self._names: dict[str, dict[str, int | str]] = {key: {} for key, _ in lines}
        concept_count = 0
        for key, line in lines:
            value = line.target or concept_count
            self._names[key][normalize_name(line.spellings[0])] = value
            for alias in line.spellings[1:]:
                self._names[key].setdefault(normalize_name(alias), value)
            concept_count += not line.target

    def resolve_name(self, reference: str, subject_key: str, line: ConceptLine) -> int:
        """Return the concept that `reference`, on `line` of the subject `subject_key`, names."""
        for _ in self._names:  # a chain of references passes through each subject at most once
            name = normalize_name(reference)
            if ":" in name and name not in self._names[subject_key]:
                subject_key, name = map(str.strip, name.split(":", 1))
            if subject_key not in self._names:
                raise InputError(
                    f"{line.location}: there is no subject {subject_key!r}."
                    + _suggest_names(subject_key, list(self._names))
                )
            if (value := self._names[subject_key].get(name)) is None:
                raise InputError(
                    f"{line.location}: the subject {subject_key!r} has no concept {name!r}."
                    + _suggest_names(name, list(self._names[subject_key]))
                )
            if isinstance(value, int):
                return value
            reference = value
        raise InputError(f"{line.location}: {reference!r} refers to itself. Define the concept.")


def _suggest_names(name: str, names: list[str]) -> str:
    close_names = get_close_matches(name, names)
    return f" The nearest names are {', '.join(map(repr, close_names))}." if close_names else ""
