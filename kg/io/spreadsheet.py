"""Cell encodings for spreadsheets, shared by the writers and the readers of tables.

A spreadsheet evaluates ``=A1``, converts ``007`` to 7 and truncates long text; the table reader
trims cells and normalizes their whitespace. Results only need `escape_formulas`. Exported
catalogues must be read back exactly, so `encode_cells` prefixes every such cell with an apostrophe
and percent-encodes it where necessary. The row is then flagged in `ESCAPE_FLAG_COLUMN`, so that an
apostrophe in the user's own text is never taken for an escape.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import quote, unquote

import polars as pl

from kg.utils.text import replace_invalid_characters

ESCAPE_PREFIX = "'"
FORMULA_PREFIXES = "=+-@"
ESCAPE_FLAG_COLUMN = "kg_escaped"
ANCHORS_COLUMN = "kg_anchors"
TAGGED_FROM_TEXT = "text"  # a value of the column tagged_from
MAX_CELL_LENGTH = 32_000  # in UTF-16 code units; Excel's limit is 32,767
# Wikipedia titles contain commas, so only aliases may be separated by them.
LIST_SEPARATORS = {
    "aliases": "|;；\n,，、",
    "links": "|;\n",
    "backlinks": "|;\n",
    "categories": "|;\n",
}

_FORMULA_CLASS = re.escape(FORMULA_PREFIXES)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_AUTO_CONVERTED = re.compile(
    rf"[{_FORMULA_CLASS}{ESCAPE_PREFIX}＝＋－＠].*|true|false|#[a-z/0]+[!?]?"
    r"|[$€£(.]?\d[\d\s.,:/%e+)-]*([ap]m)?"
    rf"|(\d+[ /-]?)?{_MONTH}[ /-]?\d[\d ,/-]*|\d+[ /-]?{_MONTH}",
    re.IGNORECASE | re.DOTALL,
)
_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")
_ALTERED_ANYWHERE = re.compile(r"[\x00-\x08\x0b-\x1f\xa0\u202f]")
_ALTERED = re.compile(rf"{_ALTERED_ANYWHERE.pattern}|\A[\s\u200b\ufeff]|[\s\u200b\ufeff]\Z")
_PERCENT_ESCAPE = re.compile(r"%(?=[0-9a-fA-F]{2})")
_QUOTED_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'?|"((?:[^"\\]|\\.)*)"?""")


def escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to each string cell that a spreadsheet would evaluate."""
    text = pl.col(pl.String)
    is_number = text.str.contains(r"^-?[0-9]+(\.[0-9]+)?$")
    is_formula = text.str.contains(rf"^[{_FORMULA_CLASS}\t\r]") & ~is_number
    return frame.with_columns(
        pl.when(is_formula).then(ESCAPE_PREFIX + text).otherwise(text).name.keep()
    )


def encode_cells(text: str, force: bool = False) -> list[str]:
    """Encode `text` as one cell, or as several if it is too long. `force` always escapes it."""
    cell = _escape_cell(text, force)
    if len(cell.encode("utf-16-le")) <= 2 * MAX_CELL_LENGTH:
        return [cell]
    middle = len(text) // 2
    middle = text.rfind(" ", middle // 2, middle) + 1 or middle
    return encode_cells(text[:middle]) + encode_cells(text[middle:])


def decode_cell(cell: str) -> str:
    """Decode a cell of a row that is flagged in `ESCAPE_FLAG_COLUMN`."""
    return unquote(cell[1:]) if cell.startswith(ESCAPE_PREFIX) else cell


def format_continuation_name(column: str, index: int) -> str:
    """Return the column name for cell `index` of a long text: ``text``, ``text_more_1``."""
    return f"{column}_more_{index}" if index else column


def format_list(items: list[str], separators: str) -> str:
    """Format `items` as a cell that `parse_list` reads back: ``a | b`` if possible, else JSON."""
    cell = " | ".join(items)
    return cell if parse_list(cell, separators) == items else json.dumps(items, ensure_ascii=False)


def parse_list(cell: str | None, separators: Sequence[str]) -> list[str]:
    """Parse a JSON or Python list, or else split at the first of `separators` that occurs."""
    if not cell:
        return []
    items = [cell]
    if re.match(r"""\[\s*(['"\]]|null)""", cell):
        try:
            items = [
                replace_invalid_characters(str(item))
                for item in json.loads(cell)
                if item is not None
            ]
        except ValueError, RecursionError:
            items = [single or double for single, double in _QUOTED_ITEM.findall(cell)]
    elif separator := next((candidate for candidate in separators if candidate in cell), None):
        items = cell.split(separator)
    return list(dict.fromkeys(item.strip() for item in items if item.strip()))


def _escape_cell(text: str, force: bool) -> str:
    is_composed = unicodedata.is_normalized("NFC", text)
    is_converted = _AUTO_CONVERTED.fullmatch(text) and not _INTEGER.fullmatch(text)
    # Searching for one character class is many times faster than searching for alternatives.
    is_altered = _ALTERED_ANYWHERE.search(text) or _ALTERED.search(text[:1] + text[-1:])
    if is_composed and not (force or is_converted or is_altered):
        return text
    text = _ALTERED.sub(lambda match: quote(match[0]), _PERCENT_ESCAPE.sub("%25", text))
    if not is_composed:
        text = re.sub(r"[^\x00-\u02ff]", lambda match: quote(match[0]), text)
    return ESCAPE_PREFIX + text
