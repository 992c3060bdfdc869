"""The tables that one source contributes to a catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kg.diagnostics import Diagnostic
from kg.readers.tabular.sheets import Sheet
from kg.views import Views


@dataclass(frozen=True)
class SourceTables:
    """The tables of an export or of one directory. Ids are scoped to that source."""

    sheets: dict[str, list[Sheet]]
    diagnostics: Sequence[Diagnostic] = ()
    is_export: bool = False
    views: Views = field(default_factory=Views)  # indices are rows of an export's lectures

    def get_sheets(self, table: str) -> list[Sheet]:
        """Return the sheets of `table`."""
        return self.sheets.get(table, [])


def make_unique_name(name: str, name_counts: dict[str, int]) -> str:
    """Return `name`, or ``name (2)`` and so on if it is in `name_counts`, and add it there."""
    candidate = name
    while candidate in name_counts:
        name_counts[name] += 1
        candidate = f"{name} ({name_counts[name]})"
    name_counts[candidate] = 1
    return candidate
