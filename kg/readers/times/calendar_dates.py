"""The date parts of a timestamp column, under each order of day, month and year."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from functools import cache

import numpy as np
from numpy.typing import NDArray

DATE_ORDERS = ("dmy", "mdy", "ymd")

_LANGUAGES = (
    "en es pt fr de it nl ca pl cs ru uk tr sv da nb fi el hu ro id ms ar he th sk sl bg "
    "hr sr sr_Latn lt lv et eu gl hi de_AT"
)
_WEEKDAY = 0  # in place of a month number
_LEAP_YEAR = 2000  # for dates with no year
_UNIX_EPOCH = date(1970, 1, 1).toordinal()
_CENTURY_PIVOT = 69  # as in POSIX strptime
_WORD = re.compile(r"[^\W\d_]{3,}")


def parse_dates(texts: Sequence[str]) -> tuple[dict[str, NDArray[np.float64]], bool]:
    """Return days since 1970 for each of `DATE_ORDERS`, and whether the column has years.

    A text is NaN if it is invalid in that order, or omits a year or date that another text has.
    """
    words = [_extract_words(text) for text in texts]
    months = _resolve_month_names({word for text_words in words for word in text_words})
    days = np.full((len(DATE_ORDERS), len(texts)), np.nan)
    precision = np.zeros(len(texts), np.int8)  # 0: no date, 1: no year, 2: complete
    for index, text in enumerate(texts):
        numbers = re.findall(r"\d+", text)
        # A weekday that is spelled like a month precedes the month.
        month = next((months[word] for word in reversed(words[index]) if months.get(word)), 0)
        if not (numbers or words[index]):
            days[:, index] = 0
            continue
        for row, order in enumerate(DATE_ORDERS):
            fields = _select_fields(text, numbers, month, order)
            if (day := _compute_day(fields, numbers, month)) is not None:
                days[row, index], precision[index] = day, 1 + ("y" in fields)
    days[:, precision < precision.max(initial=0)] = np.nan
    return dict(zip(DATE_ORDERS, days, strict=True)), precision.max(initial=0) != 1


def is_english_calendar_name(word: str) -> bool:
    """Return whether `word` is an English month or weekday, or an abbreviation of one."""
    return word.casefold() in _load_calendar_names("en")


def _select_fields(text: str, numbers: list[str], month: int, order: str) -> str:
    """Return the field of each of `numbers`, such as ``dy``; empty if `order` does not apply."""
    if not numbers:
        return ""
    starts_with_year = len(numbers[0]) == 4
    if month:
        return ("yd" if starts_with_year else "dy")[: len(numbers)]
    if starts_with_year:
        return "ymd"[: max(len(numbers), 2)]
    if re.search("[月월]", text):
        return "ymd"[-len(numbers) :]
    if order == "mdy" and re.search(r"\d\. ?\d", text):  # dotted dates never start with the month
        return ""
    if len(numbers) == 2:
        return "my" if len(numbers[1]) == 4 else order.replace("y", "")
    return "" if order == "ymd" and len(numbers[0]) != 2 else order


def _compute_day(fields: str, numbers: list[str], month: int) -> int | None:
    if not fields or len(fields) != len(numbers):
        return None
    values = {"y": _LEAP_YEAR, "m": month, "d": 1}
    values |= dict(zip(fields, map(int, numbers), strict=True))
    if values["y"] < 100:
        values["y"] += 2000 if values["y"] < _CENTURY_PIVOT else 1900
    try:
        return date(values["y"], values["m"], values["d"]).toordinal() - _UNIX_EPOCH
    except ValueError, OverflowError:
        return None


def _resolve_month_names(words: Collection[str]) -> dict[str, int]:
    """Map `words` to month numbers, preferring the language that recognises the most words."""
    vocabularies = []
    for language in _LANGUAGES.split() if words else ():
        names = _load_calendar_names(language)
        vocabularies.append({word: names[word] for word in words if word in names})
        if len(vocabularies[-1]) == len(words):
            break
    months: dict[str, int] = {}
    for vocabulary in sorted(vocabularies, key=len, reverse=True):
        months = vocabulary | months
    return months


@cache
def _load_calendar_names(language: str) -> dict[str, int]:
    """Map each month and weekday name, and each unique prefix, to its month or `_WEEKDAY`."""
    from babel.dates import get_day_names, get_month_names

    names: dict[str, int] = {}
    for get_names in (get_day_names, get_month_names):
        exact: dict[str, int] = {}
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                for number, name in get_names(width, context, language).items():
                    value = number if get_names is get_month_names else _WEEKDAY
                    exact |= dict.fromkeys(_extract_words(name)[:1], value)
        prefixes = defaultdict(set)
        for name, value in exact.items():
            for length in range(3, len(name)):
                prefixes[name[:length]].add(value)
        names |= {prefix: min(values) for prefix, values in prefixes.items() if len(values) == 1}
        names |= exact
    return names


def _extract_words(text: str) -> list[str]:
    """Return the words of three or more letters, in lower case and without diacritics."""
    if not text.isascii():
        characters = unicodedata.normalize("NFD", text)
        text = "".join(
            character for character in characters if unicodedata.category(character)[0] != "M"
        )
    return _WORD.findall(text.casefold())
