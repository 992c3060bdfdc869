"""The user's include and exclude patterns."""

from collections.abc import Sequence

from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.readers.bundles import normalize_file_name
from kg.utils.text import normalize_name

EXCLUDED = "matching an exclude pattern"


class PatternList:
    """Case-insensitive gitignore patterns. A pattern also matches a name that equals it."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [patterns] if isinstance(patterns, str) else list(patterns)
        self._literals = [_normalize_path(pattern) for pattern in self._patterns]
        self._matched_indices: set[int] = set()
        self._compiled = []
        for pattern, literal in zip(self._patterns, self._literals, strict=True):
            from pathspec import PathSpec

            try:
                self._compiled.append(PathSpec.from_lines("gitignore", [literal]).patterns)
            except ValueError as error:
                raise InputError(
                    f"{pattern!r} is not a valid gitignore pattern. Use one such as 'drafts/'."
                ) from error

    def matches(self, *names: str | None) -> bool:
        """Return whether any of `names` (paths, titles or ids) matches. The last pattern wins."""
        if not self._patterns:
            return False
        normalized = [_normalize_path(name) for name in names if name]
        is_match = False
        for index, compiled in enumerate(self._compiled):
            verdicts = [
                bool(pattern.include)
                for pattern in compiled
                if any(map(pattern.match_file, normalized))
            ]
            if verdicts := [True] if self._literals[index] in normalized else verdicts:
                self._matched_indices.add(index)
                is_match = verdicts[-1]
        return is_match

    def list_unmatched(self) -> list[str]:
        """Return the patterns that have matched no name so far."""
        return [
            pattern
            for index, pattern in enumerate(self._patterns)
            if index not in self._matched_indices
        ]


class Selection:
    """Overrides of the default rules: `include` restores an item, `exclude` drops it and wins."""

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self._include, self._exclude = PatternList(include), PatternList(exclude)

    def is_excluded(self, *names: str | None) -> bool:
        """Return whether the item with these paths, titles or ids must be left out."""
        return self._exclude.matches(*names)

    def is_included(self, *names: str | None) -> bool:
        """Return whether the item must be read although a default rule would skip it."""
        return self._include.matches(*names) and not self.is_excluded(*names)

    def report_unmatched(self, diagnostics: Diagnostics) -> None:
        """Report each pattern that has matched nothing."""
        for kind, patterns, target in (
            ("include", self._include, "file or item that can be included"),
            ("exclude", self._exclude, "file, module or lecture"),
        ):
            for pattern in patterns.list_unmatched():
                diagnostics.report_doubtful(
                    "", f"the {kind} pattern {pattern!r} matches no {target}"
                )


def _normalize_path(name: str) -> str:
    return normalize_name(normalize_file_name(name), None).removeprefix("./")
