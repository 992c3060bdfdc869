"""The effect of each action on the concepts, the lecture titles and the verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kg.catalogue import Catalogue
from kg.correction_rows import Correction
from kg.corrections.spellings import ConceptLookup, group_indices
from kg.graph import CONCEPT, LECTURE
from kg.lookup import normalize_query
from kg.utils.text import format_examples, truncate_text

ADDED_ORIGIN = "added"


class InapplicableRowError(Exception):
    """A row has no effect on this catalogue. The message is the cause."""


class _UnknownConceptError(InapplicableRowError):
    """No concept, present or removed, has the spelling."""


class CatalogueEditor:
    """Applies rows in order. Concept indices are those of `catalogue`, and never change.

    The `inactive` concepts are the other names that the rows use. One enters the graph only if a
    row adds it, or needs it and it is in `mentioned`: the miner's selection changes as lectures are
    added, which must not invalidate a row.
    """

    def __init__(self, catalogue: Catalogue, inactive: Iterable[int], mentioned: set[int]) -> None:
        self._catalogue, self._inactive, self._mentioned = catalogue, set(inactive), mentioned
        self._has_mined = bool(set(catalogue.curriculum.concept_origins) - {"", ADDED_ORIGIN})
        self.lookup = ConceptLookup(catalogue)
        self.retained: list[int] = []  # the inactive concepts that a row needed
        self.names, self.texts = list(catalogue.concepts.names), list(catalogue.concepts.texts)
        self.lists = {
            name: list(lists) for name, lists in catalogue.curriculum.concept_lists.items()
        }
        self.titles = list(catalogue.lectures.names)
        self.senses: dict[int, int] = {}  # the ontology links of the edited concepts
        self.inexact_matches: dict[str, int] = {}
        self._targets: dict[int, int] = {}  # a merged concept -> the one it was merged into
        self._removal_rows: dict[int, int] = {}
        self._verdicts: list[tuple[int, int, int]] = []
        self._by_new_name: defaultdict[str, list[int]] = defaultdict(list)
        lectures = catalogue.lectures
        self._lectures_by_id = {id_: index for index, id_ in enumerate(lectures.ids)}
        self._lectures_by_title = group_indices(
            (normalize_query(title), index) for index, title in enumerate(lectures.names)
        )

    def apply_row(self, row: Correction) -> None:
        """Apply `row`, or raise `InapplicableRowError` and change nothing."""
        if error := row.find_error():
            raise InapplicableRowError(error)
        match row.action:
            case "add":
                self._add_concept(row.subject)
            case "remove":
                concept = self._resolve_concept(row.subject)
                for index in (concept, *self._find_duplicates(concept)):
                    self._removal_rows[index] = row.row
            case "merge":
                self._merge_spelling(row.subject, self._resolve_concept(row.object))
            case "rename":
                self._rename_node(row.subject, row.object)
            case _:
                first, second = map(self._resolve_concept, (row.subject, row.object))
                self._require_distinct(first, second)
                self._verdicts.append((first, second, int(row.action == "accept")))
                if row.action == "accept":
                    self._retain_concepts(first, second)

    def find_survivor(self, concept: int) -> int:
        """Return `concept` or the one that it was merged into; -1 if that is not in the graph."""
        root = self._find_root(concept)
        return -1 if root in self._removal_rows or root in self._inactive else root

    def collect_verdicts(self) -> list[tuple[int, int, int]]:
        """Return the last (prerequisite, concept, label) of each surviving pair, in row order."""
        labels: dict[tuple[int, int], int] = {}
        for *pair, label in self._verdicts:
            first, second = map(self.find_survivor, pair)
            if first != second and min(first, second) >= 0:
                labels.pop((first, second), None)
                if label and labels.get((second, first)):
                    del labels[second, first]
                labels[first, second] = label
        return [(*pair, label) for pair, label in labels.items()]

    def _add_concept(self, name: str) -> None:
        by_id, by_name, _ = self.lookup.find_exact_matches(name)
        own_matches = [*by_id, *by_name]
        present = next(
            filter(None, map(self._select_survivors, self._iterate_own_spellings(name))), []
        )
        for concept in present:
            if concept in own_matches or self._has_name(concept, name):
                return self._fill_definition(concept)
        if present:
            raise InapplicableRowError(
                f"it is already a name of {self._format_concept(present[0])}"
            )
        concept = own_matches[0]  # its inactive entry, or a concept that was removed
        self._inactive.discard(concept)
        self._removal_rows.pop(concept, None)
        self._targets.pop(concept, None)
        return self._fill_definition(concept)

    def _fill_definition(self, concept: int) -> None:
        if self.texts[concept] or self.lookup.is_listed[concept]:
            return
        sense = self.lookup.senses[concept]
        if (
            sense := sense if sense >= 0 else self.lookup.find_only_sense(self.names[concept])
        ) >= 0:
            self.texts[concept] = self.lookup.ontology.definitions[sense]
            self.senses.setdefault(concept, sense)

    def _retain_concepts(self, *concepts: int) -> None:
        for concept in filter(self._inactive.__contains__, concepts):
            self._inactive.remove(concept)
            self.retained.append(concept)
            self._fill_definition(concept)

    def _merge_spelling(self, spelling: str, target: int) -> None:
        try:
            source = self._resolve_concept(spelling)
        except _UnknownConceptError:  # beside a concept list, a term can still become an alias
            if (source := self._find_mentioned_term(spelling)) < 0:
                raise
        self._require_distinct(source, target)
        self._retain_concepts(target)
        for concept in (source, *self._find_duplicates(source)):
            if concept != target:
                self._merge_concept(concept, target)

    def _merge_concept(self, source: int, target: int) -> None:
        if self._pin_sense(target) < 0:
            self.senses[target] = self._pin_sense(source)
        self._targets[source] = target
        self.texts[target] = self.texts[target] or self.texts[source]
        self._extend_list("aliases", target, [self.names[source]])
        for name, lists in self.lists.items():
            self._extend_list(name, target, lists[source])

    def _rename_node(self, spelling: str, name: str) -> None:
        # An exact lecture id takes precedence over all but a concept's id or name.
        has_concept = self._select_survivors(self.lookup.find_exact_matches(spelling)[1])
        has_lecture_id = spelling.removeprefix(f"{LECTURE}:") in self._lectures_by_id
        if has_concept or not has_lecture_id:
            try:
                return self._rename_concept(self._resolve_concept(spelling, is_exact=True), name)
            except _UnknownConceptError:
                pass
        if not (lectures := self._find_lectures(spelling)):
            return self._rename_concept(
                self._resolve_concept(spelling, noun="concept or lecture"), name
            )
        if len(lectures) > 1:
            ids = [f"{LECTURE}:{self._catalogue.lectures.ids[index]}" for index in lectures]
            raise _create_ambiguity_error(spelling, ids)
        self.titles[lectures[0]] = name
        return self._lectures_by_title[normalize_query(name)].append(lectures[0])

    def _rename_concept(self, concept: int, name: str) -> None:
        key = normalize_query(name)
        _, by_name, by_alias = self.lookup.find_exact_matches(name)
        others = self._select_survivors([*by_name, *by_alias, *self._by_new_name[key]])
        others = [] if self._has_name(concept, name) else [i for i in others if i != concept]
        namesakes = [other for other in others if self._has_name(other, name)]
        if listed := [other for other in namesakes if self.lookup.is_listed[other]]:
            raise InapplicableRowError(
                f"the concept {self._catalogue.concepts.ids[listed[0]]!r} has that name; use merge"
            )
        self._retain_concepts(concept)
        self._pin_sense(concept)
        for namesake in namesakes:  # later lectures use the new name, and it was mined
            self._merge_concept(namesake, concept)
        for index in self._inactive.intersection(by_name):  # a label may use the new name
            self._targets.setdefault(index, concept)
        old_name, self.names[concept] = self.names[concept], name
        aliases = self.lists["aliases"]
        for index in (concept, *others):
            aliases[index] = [alias for alias in aliases[index] if normalize_query(alias) != key]
        self._extend_list("aliases", concept, [old_name])
        self._by_new_name[key].append(concept)

    def _find_lectures(self, spelling: str) -> list[int]:
        for text in (spelling, spelling.removeprefix(f"{LECTURE}:")):
            if text in self._lectures_by_id:
                return [self._lectures_by_id[text]]
            if indices := self._lectures_by_title.get(normalize_query(text)):
                return sorted(set(indices))
        return []

    def _resolve_concept(self, spelling: str, is_exact: bool = False, noun: str = CONCEPT) -> int:
        """Return the concept that `spelling` names. `is_exact` allows only survivors' own names."""
        if not any(self.lookup.find_exact_matches(spelling)):
            spelling = spelling.removeprefix(f"{CONCEPT}:")
        for is_inexact, groups in enumerate(
            (self._iterate_exact_matches(spelling), self._iterate_inexact_matches(spelling))
        ):
            for matches in () if is_inexact and is_exact else groups:
                if len(survivors := self._select_survivors(matches)) > 1:
                    ids = [self._catalogue.concepts.ids[index] for index in survivors]
                    raise _create_ambiguity_error(spelling, ids)
                if survivors:
                    if is_inexact:
                        self.inexact_matches[spelling] = survivors[0]
                    return survivors[0]
                for root in map(self._find_root, matches):
                    if root in self._removal_rows:
                        raise InapplicableRowError(
                            f"row {self._removal_rows[root]} removed {self._format_concept(root)}"
                        )
        if self._has_mined and not is_exact and (term := self._find_mentioned_term(spelling)) >= 0:
            return term
        raise _UnknownConceptError(f"there is no {noun} {truncate_text(spelling)!r}")

    def _find_mentioned_term(self, spelling: str) -> int:
        """Return the inactive concept named `spelling` if a lecture mentions it, or else -1."""
        matches = self.lookup.find_exact_matches(spelling)[1]
        return next(filter(self._mentioned.__contains__, matches), -1)

    def _iterate_exact_matches(self, spelling: str) -> Iterator[list[int]]:
        """Yield the concepts that `spelling` may name, in groups of decreasing precedence."""
        by_id, by_name, by_alias = self.lookup.find_exact_matches(spelling)
        by_any_name = [*by_name, *self._by_new_name.get(normalize_query(spelling), ())]
        yield by_id
        yield [i for i in self._select_survivors(by_any_name) if self._has_name(i, spelling)]
        yield from (by_any_name, by_alias)

    def _iterate_inexact_matches(self, spelling: str) -> Iterator[list[int]]:
        yield self.lookup.find_variants(spelling)
        yield self.lookup.find_synonyms(spelling)

    def _iterate_own_spellings(self, spelling: str) -> Iterator[list[int]]:
        yield from self._iterate_exact_matches(spelling)
        yield self.lookup.find_variants(spelling)

    def _find_duplicates(self, concept: int) -> list[int]:
        """Return the mined synonyms of a listed concept that no row has added or edited."""
        origins = self._catalogue.curriculum.concept_origins
        return [
            index
            for index in self.lookup.find_mined_duplicates(concept)
            if self.find_survivor(index) == index
            and index not in self.senses
            and origins[index] != ADDED_ORIGIN
        ]

    def _select_survivors(self, concepts: Iterable[int]) -> list[int]:
        return sorted(set(map(self.find_survivor, concepts)) - {-1})

    def _find_root(self, concept: int) -> int:
        while concept in self._targets:
            concept = self._targets[concept]
        return concept

    def _has_name(self, concept: int, name: str) -> bool:
        return normalize_query(self.names[concept]) == normalize_query(name)

    def _pin_sense(self, concept: int) -> int:
        """Record the ontology link that `concept` has before its spellings change."""
        return self.senses.setdefault(concept, self.lookup.senses[concept])

    def _extend_list(self, name: str, concept: int, items: Iterable[str]) -> None:
        lists = self.lists[name]
        items = (item for item in items if name != "aliases" or not self._has_name(concept, item))
        lists[concept] = list(dict.fromkeys([*lists[concept], *items]))

    def _require_distinct(self, first: int, second: int) -> None:
        if first == second:
            raise InapplicableRowError(f"subject and object are both {self._format_concept(first)}")

    def _format_concept(self, concept: int) -> str:
        return repr(truncate_text(self.names[concept]))


def _create_ambiguity_error(spelling: str, ids: list[str]) -> InapplicableRowError:
    return InapplicableRowError(
        f"{truncate_text(spelling)!r} is ambiguous; use one of the ids {format_examples(ids)}"
    )
