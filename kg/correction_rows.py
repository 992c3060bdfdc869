"""The rows of a corrections table, and the record of them that a graph stores."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kg.utils.arrays import Ints
from kg.utils.text import truncate_text

ACTIONS = ("add", "remove", "merge", "rename", "accept", "reject")
MAX_CELL_LENGTH = 1000
_UNARY_ACTIONS = ("add", "remove")


@dataclass(frozen=True)
class Correction:
    """One row of a corrections table. Equality ignores `row`, its 1-based number in the file."""

    action: str
    subject: str
    object: str = ""
    row: int = field(default=0, compare=False)

    def find_error(self) -> str:
        """Return the cause for which the row is invalid in any graph, or "" if it is valid."""
        if self.action not in ACTIONS:
            return f"action must be one of {', '.join(ACTIONS)}, got {truncate_text(self.action)!r}"
        if not self.subject.strip():
            return "subject is empty"
        if bool(self.object.strip()) == (self.action in _UNARY_ACTIONS):
            return f"{self.action} takes no object" if self.object.strip() else "object is empty"
        if max(len(self.subject), len(self.object)) > MAX_CELL_LENGTH:
            return f"subject and object must have at most {MAX_CELL_LENGTH:,} characters"
        if any(char < " " or "\ud800" <= char <= "\udfff" for char in self.subject + self.object):
            return "subject or object has a line break or a control character"
        return ""


@dataclass(frozen=True)
class CorrectionRecord:
    """The corrections that a graph was built with. Concepts are referred to by id."""

    rows: Sequence[Correction] = ()
    causes: Sequence[str] = ()  # for each row, why it does not apply; "" if it was applied
    verdicts: Sequence[tuple[str, str, int]] = ()  # distinct (prerequisite, concept, label) rows
    former_names: Mapping[str, str] = field(default_factory=dict)  # old id or name -> id
    original_names: Mapping[str, str] = field(default_factory=dict)  # id -> name before a rename
    ontology_links: Mapping[str, str] = field(default_factory=dict)  # id -> id in the ontology

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> CorrectionRecord:
        """Restore the record from its `dataclasses.asdict` form after a JSON round trip."""
        rows = tuple(Correction(**row) for row in values.get("rows", ()))
        verdicts = tuple(map(tuple, values.get("verdicts", ())))
        causes = tuple(values.get("causes", ()))
        return cls(**{**values, "rows": rows, "causes": causes, "verdicts": verdicts})

    def resolve_verdicts(self, concept_ids: Sequence[str]) -> Ints:
        """Return the verdicts as int32 (prerequisite, concept, label) rows of concept indices."""
        indices = {id_: index for index, id_ in enumerate(concept_ids if self.verdicts else ())}
        rows = [
            (indices[first], indices[second], label)
            for first, second, label in self.verdicts
            if first in indices and second in indices
        ]
        return np.array(rows, np.int32).reshape(-1, 3)


def find_row_outcomes(record: CorrectionRecord, rows: Iterable[Correction]) -> list[str | None]:
    """Return for each of `rows` "" if the graph applied it, else the cause; None if it is newer.

    Equal rows are paired with those of `record` in order, so their row numbers may have changed.
    """
    causes: defaultdict[Correction, deque[str]] = defaultdict(deque)
    for row, cause in zip(record.rows, record.causes, strict=True):
        causes[row].append(cause)
    return [causes[row].popleft() if causes[row] else None for row in rows]


def override_labels(labels: Ints, verdicts: Ints) -> Ints:
    """Return the `labels` that `verdicts` leave in force, followed by `verdicts`.

    A verdict replaces the label of its pair. An accepted pair also replaces its positive reverse.
    """
    if not len(verdicts):
        return labels
    overridden = {
        (first, second, label) for first, second, _ in verdicts.tolist() for label in (0, 1)
    }
    overridden |= {(second, first, 1) for first, second, label in verdicts.tolist() if label}
    is_retained = np.array([tuple(row) not in overridden for row in labels.tolist()], bool)
    return np.concatenate([labels[is_retained], verdicts])


def rank_verdicts(labels: Ints, verdict_count: int) -> Ints:
    """Rank the positive rows of `labels`, which end in `verdict_count` verdicts.

    A table's label has rank 0, and the verdicts 1, 2, ... A cycle loses its edge of lowest rank.
    """
    ranks = np.arange(1, len(labels) + 1) - (len(labels) - verdict_count)
    return ranks.clip(min=0)[labels[:, 2] == 1]


def remap_labels(labels: Ints, new_indices: Ints) -> Ints:
    """Map the concepts of `labels` to `new_indices`, where -1 drops a concept.

    Returns the sorted rows of distinct pairs. If merged concepts have different labels for a
    pair, the positive one is retained.
    """
    rows = np.column_stack([new_indices[labels[:, :2]], labels[:, 2]]).astype(np.int32)
    rows = rows[(rows[:, :2] >= 0).all(axis=1) & (rows[:, 0] != rows[:, 1])]
    rows = rows[np.argsort(-rows[:, 2], kind="stable")]
    return rows[np.unique(rows[:, :2], axis=0, return_index=True)[1]]
