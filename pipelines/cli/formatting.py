"""Plain-text formatting of results and progress."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipelines.evaluate.results import EvaluationResult
    from pipelines.matches import Match, PairMatch, PassageMatch
    from pipelines.paths import PathStep

_METRICS_BY_TASK = {
    "prerequisites": ("f1", "precision", "recall", "macro_f1", "auc"),
    "recommend": ("mrr", "hits@10", "ndcg@10"),
    "links": ("mrr", "mean_rank", "hits@1", "hits@3", "hits@10"),
}
_MAX_LISTED_COUNTS, _MAX_BREAKDOWN_COLUMNS = 8, 4
_EXCERPT_WIDTH = 90  # terminal columns


class ProgressBars:
    """Shows a progress bar per step on stderr, refreshed every 30 s if that is not a TTY."""

    def __init__(self) -> None:
        self.quiet = False
        self._step = ""
        self._bar: Any = None
        self._get_status: Callable[[], str] | None = None

    def __call__(self, step: str, done: int, total: int) -> None:
        if self.quiet:
            return
        from tqdm import tqdm

        if step != self._step:
            self.close()
            interval = 0.2 if sys.stderr.isatty() else 30
            template = "{desc}: {percentage:3.0f}% |{bar:20}| {elapsed}, {remaining} left"
            self._bar = tqdm(desc=step, total=total, mininterval=interval, bar_format=template)
            self._step, self._get_status = step, None
        if self._get_status:
            self._bar.bar_format = "{desc}: {elapsed}{postfix}"
            self._bar.set_postfix_str(self._get_status(), refresh=False)
        # A step that stops early reports 1 of 1.
        self._bar.update((done if done < total else self._bar.total) - self._bar.n)
        if done >= total:
            self._bar.close()

    def set_status(self, get_status: Callable[[], str]) -> None:
        """Show the result of `get_status`, which includes the time left, instead of this bar."""
        self._get_status = get_status

    def close(self) -> None:
        """Close the current bar."""
        if self._bar is not None:
            self._bar.close()


def format_summary(summary: Mapping[str, Any]) -> str:
    """Format the output of ``kg info``."""
    rows = [
        (key.replace("_", " "), _format_value(value))
        for key, value in summary.items()
        if key != "warnings" and "fingerprint" not in key and value
        if not key.endswith(("_lectures", "_concepts", "_text"))  # covered by the warnings
    ]
    warnings = [f"warning: {warning}" for warning in summary["warnings"]]
    return "\n".join([_align_columns(rows), *warnings])


def format_results(results: Sequence[EvaluationResult]) -> str:
    """Format the protocol and a table of metrics, the first with its 95% confidence interval."""
    protocol = dict(results[0].protocol)
    task, notes = protocol.pop("task"), protocol.pop("notes", [])
    if protocol.get("train_share") == 1:
        del protocol["train_share"]
    metrics = _METRICS_BY_TASK[task]
    rows: list[Sequence[str]] = [["", *metrics]]
    for result in results:
        cells = [f"{result.metrics[metric]:.3f}" for metric in metrics]
        if interval := result.intervals.get(metrics[0]):
            cells[0] += f" ±{(interval[1] - interval[0]) / 2:.3f}"
        rows.append([result.name + " (baseline)" * result.baseline, *cells])
    heading = "; ".join(
        f"{key.replace('_', ' ')}: {_format_value(value)}"
        for key, value in protocol.items()
        if value
    )
    return "\n".join([heading, _align_columns(rows), *(f"warning: {note}" for note in notes)])


def format_matches(matches: Sequence[Match]) -> str:
    """Format one row per node, with its score."""
    has_mixed_types = len({match.type for match in matches}) > 1
    return _align_columns(
        [
            [f"{match.score:.3f}", *[match.type] * has_mixed_types, match.id, match.name]
            for match in matches
        ]
    )


def format_pairs(pairs: Sequence[PairMatch]) -> str:
    """Format one row per node pair, with its score."""
    return _align_columns([[f"{p.score:.3f}", p.other, p.other_name, p.id, p.name] for p in pairs])


def format_passages(matches: Sequence[PassageMatch], excerpts: Sequence[str]) -> str:
    """Format each lecture with its position and link, and its excerpt of the passage below."""
    blocks = []
    for match, excerpt in zip(matches, excerpts, strict=True):
        prefix = "… " * (not match.text.startswith(excerpt))
        suffix = " …" * (not match.text.endswith(excerpt))
        width = _EXCERPT_WIDTH // (2 if len(excerpt.encode()) > 2 * len(excerpt) else 1)  # CJK
        lines = [
            f"{match.score:.3f}  {match.name} [{match.id}]",
            _format_moment(match),
            *textwrap.wrap(" ".join(f"{prefix}{excerpt}{suffix}".split()), width),
        ]
        blocks.append("\n       ".join(filter(None, lines)))
    return "\n\n".join(blocks) or "No lecture matches."


def format_changes(changes: Mapping[str, Mapping[str, int]]) -> str:
    """Format the change counts of ``kg update`` by node type."""
    return _align_columns([[name, _format_value(counts)] for name, counts in changes.items()])


def format_path(steps: Sequence[PathStep]) -> str:
    """Format numbered path steps, each with its lecture."""
    rows = [
        [
            f"{number}.",
            step.name,
            f"{step.score:.2f}",
            f"{step.lecture_name} [{step.lecture}]"
            if step.lecture
            else f"[{step.id}]"
            if step.type == "lecture"
            else "(no lecture teaches it before the goal)",
            _format_moment(step),
        ]
        for number, step in enumerate(steps, 1)
    ]
    return _align_columns(rows) or "Nothing is left to learn first."


def format_breakdown(results: Sequence[EvaluationResult]) -> str:
    """Format the MRR of each test subset."""
    rows = [["mrr", *results[0].breakdown]]
    rows += [
        [result.name, *(f"{metrics['mrr']:.3f}" for metrics in result.breakdown.values())]
        for result in results
    ]
    return "\n" + _align_columns(
        rows if len(rows[0]) <= _MAX_BREAKDOWN_COLUMNS else list(zip(*rows, strict=True))
    )


def _format_moment(match: PassageMatch | PathStep) -> str:
    from kg.passages import Position

    label = Position(match.start, page=match.page).format_label()
    return "  ".join(filter(None, [label, match.url]))


def _format_value(value: object) -> str:
    if isinstance(value, Mapping):
        if len(value) > _MAX_LISTED_COUNTS and all(type(count) is int for count in value.values()):
            return f"{sum(value.values()):,} of {len(value):,} kinds"
        return ", ".join(f"{key} {_format_value(item)}" for key, item in value.items())
    return f"{value:,}" if type(value) is int else str(value)


def _align_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
