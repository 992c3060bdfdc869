"""The timestamp parser of every reader. It interprets a whole column at once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from dateutil.parser import isoparse
from numpy.typing import NDArray

from kg.readers.times.calendar_dates import is_english_calendar_name, parse_dates
from kg.readers.times.time_zones import OFFSET_HOURS, get_offset_hours
from kg.utils.arrays import Ints
from kg.utils.text import truncate_text

Seconds = NDArray[np.float64]

DAY = 86_400
YEAR = 366 * DAY
CLOCK = re.compile(
    r"(?<![\d+])(\d\d?)\s?[:時时시]\s?(\d\d?)(?:[:分분]\s?(\d\d?(?:[.,]\d+)?))?[分분秒초]?(?!\d)"
)

_MAX_LENGTH = 100
_MIN_SORTED_FRACTION = 0.9  # of a group's consecutive rows, for a column to count as sorted
_MAX_TERM_LENGTH = 120 * DAY
_OTHER_CLOCK = re.compile(
    r"(?<=[\sT])(\d\d?)(?:\.| ?h ?)(\d\d)(?:\.(\d\d(?:[.,]\d+)?))?(?![\d.])"
    r"|(?<=[\sT])(\d\d?)(?= ?[ap]\.?m\b|[h時时]|(?<=T\d\d)(?:$|[-+Z]))",
    re.IGNORECASE,
)
_MERIDIEM = re.compile(
    r"(?<![^\W\d])(?:(p)|a)\.? ?m\b\.?|(下午|晚上|午後|오후|μ\.μ\.)|上午|午前|오전|π\.μ\.",
    re.IGNORECASE,
)
_ZONE = re.compile(
    r"(?:\s*(?:Uhr|hs?|hrs|uur)\b)?[\s,(\[]*(?:"
    r"(?:GMT|UTC?)? ?(?P<offset>[-+]\d\d?(?::?\d\d)?)(?![\d/.-])(?: ?[(\[].*|\s[A-Z]{3,5}$)?"
    r"|(?P<region>[A-Z][a-z]+/[A-Z][\w/-]+|(?:[A-Z][a-z]+ ){1,4}Time\b)"
    r"|(?P<abbreviation>[A-Za-z]{1,5})\b)"
)
_COMPACT_ISO = re.compile(r"\d{4}(\d{4}|-?W\d\d-?\d|-\d{3})([T ]\d[\d:.,]*(Z|[-+][\d:]+)?)?")
_MINUTES_AND_SECONDS = r":[0-5][0-9](?::[0-6][0-9](?:[.,][0-9]+)?)?"
_FULL_HOUR = r"^[^:]*$|^([^:]*[^0-9:+-])?[0-9]{1,2}:00([^0-9:]|$)"
_NUMERIC_RANGE = (946_684_800, 4_102_444_800)  # Unix seconds of the years 2000 and 2100
_SPREADSHEET_EPOCH_DAYS = 25_569  # from 1899-12-30 to 1970-01-01


class TimestampError(ValueError):
    """The cell at `index` is invalid or ambiguous. ``{}`` in the message stands for its value."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = int(index)

    def describe(self, cells: pl.Series) -> str:
        """Return the message with the value from `cells`, the column that was parsed."""
        return str(self).format(repr(truncate_text(cells[self.index] or "")))


class InvalidTimestampError(TimestampError):
    """The cell is no timestamp, or does not fit the format of its column."""


@dataclass(frozen=True)
class Timestamps:
    """One interpretation of a column."""

    seconds: Seconds  # since 1970 UTC; NaN for an invalid cell
    has_years: bool = True
    date_order: str = ""  # of `DATE_ORDERS`, if the column rules out the others
    is_sorted: bool = False  # this and `is_descending` are computed only with `expect_sorted`
    is_descending: bool = False


class _Fields(NamedTuple):
    date: str
    clock_seconds: float  # NaN if the text is invalid
    zone: str = ""


def parse_timestamps(
    cells: pl.Series,
    groups: Ints,
    *,
    allow_invalid: bool = False,
    expect_sorted: bool = False,
    date_order: str = "",
) -> Timestamps:
    """Parse `cells`, or raise `TimestampError` if their order within one of `groups` is ambiguous.

    An invalid cell raises too, unless `allow_invalid` is set. With `expect_sorted`, the row order
    selects between interpretations, and the caller assigns years to dates that have none.
    `date_order` is used if it fits the column.
    """
    cells = cells.fill_null("")
    if (cells.str.len_bytes() > cells.str.len_chars()).any():
        cells = cells.str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    is_number = numbers.is_finite().fill_null(False)
    if (is_number | (cells == "")).all():
        seconds = _convert_numbers(numbers)
        is_counter = np.isnan(seconds).sum() > numbers.null_count()
        candidates = [Timestamps(numbers.to_numpy() if is_counter else seconds)]
        zone_bounds = None
    else:
        numeric_seconds = _convert_numbers(numbers) if is_number.any() else None
        candidates, zone_bounds = _parse_texts(cells, numeric_seconds, date_order)

    is_invalid = np.isnan(candidates[0].seconds)
    if is_invalid.any() and not allow_invalid:
        raise InvalidTimestampError(
            int(is_invalid.argmax()),
            "the time {} is no date, or is not written like the others. Write 2024-03-31 14:05:00.",
        )
    if expect_sorted:
        candidates = _select_by_row_order(candidates, groups)
    _require_same_order(
        [candidate.seconds for candidate in candidates],
        groups,
        "the date {} could be day first or month first, or start with its year, and the order of "
        "views depends on it. Write dates as 2024-03-31.",
    )
    result = candidates[0] if len(candidates) == 1 else replace(candidates[0], date_order="")
    if not (result.has_years or expect_sorted or is_invalid.any()):
        result = replace(result, seconds=_unwrap_year(result.seconds, groups))
    if zone_bounds is not None:
        _require_unambiguous_zones(result.seconds, groups, zone_bounds)
    return result


def sort_within_groups(groups: Ints, keys: pl.Series | Seconds) -> Ints:
    """Return row indices sorted by group, then by key, then by row."""
    frame = pl.DataFrame({"group": groups, "key": keys}).with_row_index()
    return frame.sort("group", "key", "index")["index"].to_numpy().astype(np.int64)


def find_year_start(seconds: Seconds) -> float:
    """Return the start of the day after the longest gap in `seconds`, which have no year."""
    days = np.unique(seconds // DAY)
    return float(np.roll(days, -1)[np.diff(days, append=days[0] + YEAR // DAY).argmax()] * DAY)


def _convert_numbers(numbers: pl.Series) -> Seconds:
    """Convert Unix times in any unit, spreadsheet serial dates and ``20240331[1405[00]]``."""
    if numbers.is_between(*_NUMERIC_RANGE).all():
        return numbers.to_numpy()
    value = pl.first()
    conversions = [value / 10**digits for digits in (0, 3, 6, 9)]
    conversions.append((value - _SPREADSHEET_EPOCH_DAYS) * DAY)
    for scale in (10**6, 10**2, 1):
        if numbers.is_between(2e13 / scale, 2.1e13 / scale).any():
            digits = (value * scale).cast(pl.Int64, strict=False).cast(pl.String)
            conversions.append(digits.str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.epoch("s"))
    seconds = pl.coalesce(
        pl.when(converted.is_between(*_NUMERIC_RANGE)).then(converted) for converted in conversions
    )
    return numbers.to_frame().select(seconds).to_series().to_numpy()


class _ZoneBounds(NamedTuple):
    """For each row, a code of its zone, and how much earlier or later its time may be."""

    codes: Ints
    earlier_seconds: Seconds
    later_seconds: Seconds


def _parse_texts(
    cells: pl.Series, numeric_seconds: Seconds | None, date_order: str
) -> tuple[list[Timestamps], _ZoneBounds | None]:
    """Return the plausible interpretations of `cells`, and the bounds of any ambiguous zones."""
    texts, codes, remainders = _factorize_hours(cells)
    fields = [_split_fields(text) for text in texts]
    date_indices = {text: index for index, text in enumerate({entry.date: 0 for entry in fields})}
    date_codes = [date_indices[entry.date] for entry in fields]
    days_by_order, has_years = parse_dates(list(date_indices))
    clock_seconds = np.array([entry.clock_seconds for entry in fields])
    local_times = _select_date_orders(
        {order: days[date_codes] * DAY + clock_seconds for order, days in days_by_order.items()},
        date_order,
    )

    zones = {zone: index for index, zone in enumerate({entry.zone: 0 for entry in fields})}
    candidates, bounds = [], None
    for order, local in local_times.items():
        offsets = [
            get_offset_hours(entry.zone, seconds, zones)
            for entry, seconds in zip(fields, np.nan_to_num(local).tolist(), strict=True)
        ]
        likely, low, high = (
            3600 * np.array([(entry[0], min(entry), max(entry)) for entry in offsets]).T
        )
        seconds = (local - likely)[codes] + remainders
        if numeric_seconds is not None:
            seconds = np.where(np.isnan(numeric_seconds), seconds, numeric_seconds)
        candidates.append(Timestamps(seconds, has_years, order))
        if len(zones) > 1 and (low < high).any():
            zone_codes = np.array([zones[entry.zone] for entry in fields])
            bounds = _ZoneBounds(zone_codes[codes], (high - likely)[codes], (likely - low)[codes])
    return candidates, bounds


def _factorize_hours(cells: pl.Series) -> tuple[list[str], Ints, Seconds]:
    """Return the distinct texts at their full hour, and each cell's index and remaining seconds.

    Only the distinct texts are parsed in Python, and their count does not grow with the row count.
    """
    remainder = pl.first().str.extract(_MINUTES_AND_SECONDS, 0).str.replace(",", ".", literal=True)
    minutes, seconds = (
        remainder.str.slice(*span).cast(pl.Float64, strict=False).fill_null(0)
        for span in ((1, 2), (4,))
    )
    query = cells.to_frame().lazy()
    hours, remainders = query.select(
        hours=pl.first().str.replace(_MINUTES_AND_SECONDS, ":00"), seconds=60 * minutes + seconds
    ).collect(engine="streaming")
    distinct = hours.unique()
    is_split_valid = distinct.str.contains(_FULL_HOUR)
    if not is_split_valid.all():  # the first colon is not the clock's, as in ``10h30 +05:30``
        is_valid = hours.is_in(distinct.filter(is_split_valid).implode())
        hours, remainders = hours.zip_with(is_valid, cells), remainders * is_valid
        distinct = hours.unique()
    codes = hours.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return distinct.to_list(), codes, remainders.to_numpy()


def _split_fields(text: str) -> _Fields:
    invalid = _Fields("", np.nan)
    if len(text) > _MAX_LENGTH or not re.search(r"\d", text):
        return invalid
    if _COMPACT_ISO.fullmatch(text.upper()):
        try:
            text = isoparse(text.upper()).isoformat()
        except ValueError, OverflowError:
            return invalid
    clock = CLOCK.search(text) or _OTHER_CLOCK.search(text)
    if not clock:  # a workbook shows midnight as the date alone
        return _Fields(text, 0)
    values = [float(group.replace(",", ".")) for group in clock.groups() if group]
    hour, minute, second = [*values, 0, 0][:3]
    before, after = text[: clock.start()], text[clock.end() :]
    if meridiem := _MERIDIEM.search(after) or _MERIDIEM.search(before[-6:]):
        if hour <= 12:
            hour = hour % 12 + 12 * any(meridiem.groups())
        before, after = _MERIDIEM.sub("", before), _MERIDIEM.sub("", after)
    if hour > 24 or minute > 59 or second >= 61:
        return invalid
    zone, after = _split_zone(after)
    return _Fields(f"{before} {after}".strip(), hour * 3600 + minute * 60 + second, zone)


def _split_zone(text: str) -> tuple[str, str]:
    """Return the zone designator that starts `text`, or else ends it, and the remaining text."""
    last_word = text.rstrip(" )]").rfind(" ")
    for start in (0, last_word) if last_word > 0 else (0,):
        if match := _ZONE.match(text, start):
            word = match["abbreviation"] or ""
            is_zone = word.upper() in OFFSET_HOURS or (
                len(word) > 2 and word.isupper() and not is_english_calendar_name(word)
            )
            if zone := match["offset"] or match["region"] or (word.upper() if is_zone else ""):
                return zone, text[:start] + text[match.end() :]
    return "", text


def _select_date_orders(local_times: dict[str, Seconds], preferred: str) -> dict[str, Seconds]:
    """Keep the distinct interpretations with the fewest invalid cells and a plausible range."""
    invalid_counts = {order: np.isnan(times).sum() for order, times in local_times.items()}
    valid = {
        order: times
        for order, times in local_times.items()
        if invalid_counts[order] == min(invalid_counts.values())
    }
    if preferred in valid:
        return {preferred: valid[preferred]}
    first = next(iter(valid.values()))
    if len(valid) == len(local_times) and all(
        np.array_equal(first, times, equal_nan=True) for times in valid.values()
    ):
        return {"": first}
    if "ymd" in valid and len(valid) > 1:
        # Days that are misread as two-digit years spread a column over years or decades.
        spans = {order: np.nanmax(times) - np.nanmin(times) for order, times in valid.items()}
        year_first_span = spans.pop("ymd")
        short, long = sorted((year_first_span, min(spans.values())))
        if long - short > 10 * YEAR or long > max(10 * short, 300 * DAY):
            is_year_first = year_first_span == short
            return {order: valid[order] for order in valid if (order == "ymd") == is_year_first}
    return valid


def _select_by_row_order(candidates: Sequence[Timestamps], groups: Ints) -> list[Timestamps]:
    """Keep the interpretations that best fit the row order, if any has the rows sorted."""
    rows = np.argsort(groups, kind="stable")
    is_same_group = np.diff(groups[rows]) == 0
    scored = []
    for candidate in candidates:
        steps = np.diff(candidate.seconds[rows])[is_same_group]
        backward, forward = int((steps < 0).sum()), int((steps > 0).sum())
        violations = min(backward, forward)
        is_sorted = violations <= (1 - _MIN_SORTED_FRACTION) * (backward + forward)
        candidate = replace(candidate, is_sorted=is_sorted, is_descending=backward >= forward)
        scored.append(((violations, not candidate.is_descending), candidate))
    scored.sort(key=lambda entry: entry[0])
    best_score, best = scored[0]
    if not best.is_sorted:
        return [candidate for _, candidate in scored]
    is_tied = len(scored) > 1 and scored[1][0] == best_score
    return [replace(best, date_order="") if is_tied else best]


def _unwrap_year(seconds: Seconds, groups: Ints) -> Seconds:
    """Order dates that have no year: across New Year if they then fit one term."""
    wrapped = (seconds - find_year_start(seconds)) % YEAR
    if wrapped.max() <= _MAX_TERM_LENGTH:
        return wrapped
    file_order = np.argsort(groups, kind="stable")
    for candidate in (seconds, wrapped):
        if np.array_equal(sort_within_groups(groups, candidate), file_order):
            return candidate
    _require_same_order(
        [seconds, wrapped],
        groups,
        "the date {} has no year, and the order of views depends on it. Write dates as 2024-03-31.",
    )
    return seconds


def _require_same_order(candidates: Sequence[Seconds], groups: Ints, problem: str) -> None:
    if len(candidates) > 1:
        first, *others = (sort_within_groups(groups, seconds) for seconds in candidates)
        for order in others:
            if len(moved := order[order != first]):
                raise TimestampError(moved.min(), problem)


def _require_unambiguous_zones(seconds: Seconds, groups: Ints, bounds: _ZoneBounds) -> None:
    """Raise if another offset for a zone would swap two consecutive rows of a group."""
    order = sort_within_groups(groups, seconds)
    first, second = order[:-1], order[1:]
    can_swap = (
        (groups[first] == groups[second])
        & (bounds.codes[first] != bounds.codes[second])
        & ((seconds + bounds.later_seconds)[first] > (seconds - bounds.earlier_seconds)[second])
    )
    if can_swap.any():
        rows = np.concatenate([first[can_swap], second[can_swap]])
        is_ambiguous = (bounds.earlier_seconds + bounds.later_seconds)[rows] > 0
        raise TimestampError(
            rows[is_ambiguous].min(),
            "the time {} has an ambiguous or unknown time zone, and the order of views depends on "
            "it. Write the UTC offset, as in 2024-03-31 14:05:00+08:00.",
        )
