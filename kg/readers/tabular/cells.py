"""Parsing of typed cells: group names, integers and Boolean labels."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from kg.diagnostics import Diagnostics
from kg.readers.tabular.sheets import Sheet
from kg.utils.text import normalize_name

_TRUE_WORDS = ("1", "true", "yes", "y", "t", "x", "wahr", "vrai", "verdadero", "是")
_FALSE_WORDS = ("0", "false", "no", "n", "f", "falsch", "faux", "falso", "否")


def normalize_spelling(name: str) -> str:
    """Return the key that ``MATHS``, ``Maths.`` and full-width ``Maths`` share."""
    return normalize_name(name, collapse_whitespace=False).removesuffix(".")


def unify_spellings(
    sheet: Sheet, column: str, preferred: Iterable[str], diagnostics: Diagnostics
) -> Sheet:
    """Replace variant spellings in `column` with a `preferred` or the most frequent one."""
    if not sheet.has_column(column):
        return sheet
    preferred = dict.fromkeys(preferred)
    counts = Counter(sorted(sheet.frame[column].drop_nulls()))
    canonical: dict[str, str] = {}
    replacements = {}
    for spelling in (*preferred, *dict(counts.most_common())):
        key = normalize_spelling(spelling)
        if canonical.setdefault(key, spelling) != spelling and spelling not in preferred:
            replacements[spelling] = canonical[key]
            message = f"read the {column} {spelling!r} as {canonical[key]!r}"
            diagnostics.report_doubtful(sheet.path.name, message)
    return Sheet(sheet.path, sheet.frame.with_columns(pl.col(column).replace(replacements)))


def is_inferred(sheet: Sheet) -> bool:
    """Return whether a prerequisites table has the columns that ``kg prerequisites`` writes."""
    return sheet.has_column("score") and sheet.has_column("evidence")


def parse_labels(sheet: Sheet) -> pl.Series:
    """Parse the ``label`` column as Int8 1, 0 or null; all 1 if there is no such column.

    In a file that ``kg prerequisites`` wrote, a row that it scored below .5 is not a label.
    """
    if not sheet.has_column("label") and is_inferred(sheet):
        scores = sheet.get_column("score").str.replace(",", ".").cast(pl.Float64, strict=False)
        return (scores.fill_null(1) >= 0.5).cast(pl.Int8).replace(0, None)
    if not sheet.has_column("label"):
        return pl.repeat(1, len(sheet), dtype=pl.Int8, eager=True)
    words = (
        normalize_numbers(sheet.get_column("label")).str.to_lowercase().str.replace(r"[.,]0+$", "")
    )
    label_by_word = dict.fromkeys(_TRUE_WORDS, 1) | dict.fromkeys(_FALSE_WORDS, 0)
    labels = words.replace_strict(label_by_word, default=None, return_dtype=pl.Int8)
    sheet.reject_invalid_rows(
        labels.is_null() & words.is_not_null(), "label", "the label {} is unclear. Write 1 or 0."
    )
    return labels


def normalize_numbers(cells: pl.Series) -> pl.Series:
    """Convert full-width digits and scientific notation (1E+01) to plain digits."""
    cells = cells.str.normalize("NFKC")
    scientific = cells.str.extract(r"^([\d.]+[eE][-+]?\d+)$").cast(pl.Float64, strict=False)
    return scientific.cast(pl.String).str.strip_suffix(".0").fill_null(cells)
