"""Typed records of what a build read, skipped or found doubtful."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from kg.utils.text import format_count, format_examples, replace_invalid_characters, truncate_text

_READ_PREFIX = "read: "  # encodes the kind "read" in the notes of a graph file
_MAX_EXAMPLE_NAMES = 4


@dataclass(frozen=True)
class Diagnostic:
    """One message about a source. All kinds but "read" are warnings.

    `source` names a file or directory, and is empty for a message about the whole build.
    ``str()`` gives the line that is stored in `Graph.notes`.
    """

    kind: Literal["read", "skipped", "doubtful"]
    source: str
    message: str

    @property
    def text(self) -> str:
        """The source and the message, as shown to users."""
        separator = ", " if self.kind == "read" else ": "
        return f"{self.source}{separator}{self.message}" if self.source else self.message

    def __str__(self) -> str:
        return _READ_PREFIX + self.text if self.kind == "read" else self.text


class Diagnostics(list[Diagnostic]):
    """The collector of diagnostics, in the order in which they were reported."""

    def report_read(self, source: str, message: str) -> None:
        """Record what `source` contributed."""
        self.append(Diagnostic("read", source, message))

    def report_skipped(self, source: str, message: str) -> None:
        """Record input that was left out."""
        self.append(Diagnostic("skipped", source, message))

    def report_doubtful(self, source: str, message: str) -> None:
        """Record an assumption or a correction that the user should check."""
        self.append(Diagnostic("doubtful", source, message))

    def format_notes(self) -> list[str]:
        """Return the lines for `Graph.notes`."""
        return list(map(str, self))


@dataclass
class SkipReport:
    """A counter of one source's skipped items, which yields a diagnostic per noun and reason.

    Add it to a collector with ``diagnostics.extend(skip_report)``.
    """

    source: str
    _counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    _names: dict[tuple[str, str], list[str]] = field(default_factory=dict)

    def record_skip(self, noun: str, reason: str, name: str = "", count: int = 1) -> None:
        """Count skipped items. `reason` must fit after the singular and the plural of `noun`."""
        if count:
            self._counts[noun, reason] += count
            names = self._names.setdefault((noun, reason), [])
            name = replace_invalid_characters(truncate_text(name))
            if name and name not in names and len(names) < _MAX_EXAMPLE_NAMES:
                names.append(name)

    def __iter__(self) -> Iterator[Diagnostic]:
        for (noun, reason), count in self._counts.items():
            examples = f": {format_examples(names)}" if (names := self._names[noun, reason]) else ""
            message = f"skipped {format_count(count, noun)} {reason}{examples}"
            yield Diagnostic("skipped", self.source, message)


def decode_notes(notes: Iterable[str]) -> tuple[list[str], list[str]]:
    """Split `Graph.notes` into the texts of the kind "read" and the warnings."""
    read_texts, warnings = [], []
    for note in notes:
        if note.startswith(_READ_PREFIX):
            read_texts.append(note.removeprefix(_READ_PREFIX))
        else:
            warnings.append(note)
    return read_texts, warnings
