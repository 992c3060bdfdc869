"""What the rows of a corrections table decide about one graph, and which new row they permit."""

from collections.abc import Iterator, Sequence

from kg.correction_rows import Correction, find_row_outcomes
from kg.errors import InputError, UnknownNodeError
from kg.graph import CONCEPT, LECTURE
from kg.utils.dag import Edge
from kg.utils.text import normalize_name
from pipelines.context import QueryContext
from pipelines.review.ranking import ReviewItem

_VERDICTS = ("accept", "reject")


class ConflictError(Exception):
    """A correction contradicts a row of the table, or an undo is not the reviewer's to make."""

    def __init__(self, message: str, *, can_overrule: bool = False) -> None:
        super().__init__(message)
        self.can_overrule = can_overrule


class Decisions:
    """The effect of `rows`. `outcomes` is None for each that the graph was built without."""

    def __init__(self, context: QueryContext, rows: Sequence[Correction]) -> None:
        self._graph, self._context = context.course_graph, context
        self.outcomes = find_row_outcomes(self._graph.curriculum.corrections, rows)
        self._deletions: dict[int, Correction] = {}
        self._verdicts: dict[tuple[int, int], Correction] = {}
        self._renames: dict[int, Correction] = {}
        self._additions: dict[int | str, Correction] = {}  # by name, and by node if it has one
        for row, outcome in zip(rows, self.outcomes, strict=True):
            if not (outcome or row.find_error()):
                self._record_row(row, is_pending=outcome is None)

    def _record_row(self, row: Correction, *, is_pending: bool) -> None:
        subject = self.find_node(row.subject)
        if row.action == "add":
            self._additions[normalize_name(row.subject)] = row
        if subject is None:
            return
        if row.action == "add":
            self._additions[subject] = row
        elif row.action == "rename":
            self._renames[subject] = row
        elif row.action in _VERDICTS and (concept := self.find_node(row.object)) is not None:
            self._verdicts[subject, concept] = row
            reverse = self._verdicts.get((concept, subject))
            if reverse and reverse is not row and reverse.action == row.action == "accept":
                del self._verdicts[concept, subject]
        # Once a merge is built, its subject is an alias of its object, which still exists.
        elif row.action in ("remove", "merge") and is_pending:
            self._deletions[subject] = row

    def find_node(self, reference: str) -> int | None:
        """Return the concept, or else the lecture, that a cell names; None unless it is one."""
        for node_type in (CONCEPT, LECTURE):
            if matches := self._context.get_node_finder(node_type).find_matches(reference):
                return matches[0] if len(matches) == 1 else None
        return None

    def get_name(self, node: int) -> str:
        """Return the name that `node` will have after the next build."""
        row = self._renames.get(node)
        return row.object if row else self._graph.names[node] or self._graph.ids[node]

    def is_deleted(self, node: int) -> bool:
        """Return whether the next build removes `node`, or merges it into another."""
        return node in self._deletions

    def find_deciding_row(self, item: ReviewItem) -> Correction | None:
        """Return a row that takes `item` out of the queue, or None if it is open."""
        rows = [self._deletions.get(concept) for concept in item.concepts]
        if item.kind == "prerequisite":
            rows += self._find_verdicts(*item.concepts)
        else:
            rows.append(self._additions.get(item.concepts[0]))
        if item.kind == "concept":
            rows.append(self._renames.get(item.concepts[0]))
        return next(filter(None, rows), None)

    def _find_verdicts(self, prerequisite: int, concept: int) -> Iterator[Correction]:
        """Yield the verdict on the pair, and an acceptance of its reverse, which rejects it."""
        if verdict := self._verdicts.get((prerequisite, concept)):
            yield verdict
        if (reverse := self._verdicts.get((concept, prerequisite))) and reverse.action == "accept":
            yield reverse

    def check_correction(self, new: Correction, *, overrule: bool = False) -> Correction | None:
        """Return the row that already has the effect of `new`, or None if it should be appended.

        Raises an `InputError` if `new` is invalid, and a `ConflictError` if a row contradicts it.
        With `overrule`, an earlier verdict is no contradiction, as the build applies the last.
        """
        find_concepts = self._context.get_node_finder(CONCEPT).find_matches
        if new.action == "add" and not find_concepts(new.subject):
            return self._additions.get(normalize_name(new.subject))
        subject = self._require_node(new.subject, new.action)
        nodes = [subject]
        if new.action in (*_VERDICTS, "merge"):
            nodes.append(self._require_node(new.object, new.action))
            if nodes[1] == subject:
                raise InputError(f"{new.action} needs two concepts, got {new.subject!r} twice.")
        for row in filter(None, map(self._deletions.get, nodes)):
            is_same_target = self.find_node(row.object) == self.find_node(new.object)
            if row is self._deletions.get(subject) and row.action == new.action and is_same_target:
                return row
            raise _build_conflict(row)
        if new.action in _VERDICTS:
            return self._check_verdict(new, (subject, nodes[1]), overrule)
        if new.action == "rename":
            return self._check_rename(new, subject)
        return self._additions.get(subject) if new.action == "add" else None

    def _check_verdict(self, new: Correction, pair: Edge, overrule: bool) -> Correction | None:
        if (row := next(self._find_verdicts(*pair), None)) is None:
            return None
        is_accepted = row.action == "accept" and row is self._verdicts.get(pair)
        if is_accepted == (new.action == "accept"):
            return row
        if overrule:
            return None
        raise _build_conflict(row, can_overrule=True)

    def _check_rename(self, new: Correction, node: int) -> Correction | None:
        if (row := self._renames.get(node)) and row.object == new.object:
            return row
        if node in self._graph.concept_nodes:
            key = normalize_name(new.object)
            for other in self._graph.concept_nodes:
                is_other = other != node and not self.is_deleted(other)
                if is_other and normalize_name(self.get_name(other)) == key:
                    raise InputError(f"Another concept is named {new.object!r}. Merge the two.")
        return None

    def _require_node(self, reference: str, action: str) -> int:
        """Return the node with this exact id: a stale page's id may now be another's alias."""
        graph = self._graph
        if (node := self.find_node(reference)) is not None:
            if node in graph.concept_nodes and graph.ids[node] == reference:
                return node
            if action == "rename" and f"{LECTURE}:{graph.ids[node]}" == reference:
                return node
            if action == "add":
                raise InputError(f"{reference!r} already names {self.get_name(node)!r}.")
        raise UnknownNodeError(
            f"No concept has the id {reference!r}. If the graph was rebuilt, reload the page."
        )


def _build_conflict(row: Correction, *, can_overrule: bool = False) -> ConflictError:
    cells = ", ".join(filter(None, (row.action, row.subject, row.object)))
    return ConflictError(
        f"Row {row.row} of the corrections file decides this otherwise: {cells}.",
        can_overrule=can_overrule,
    )
