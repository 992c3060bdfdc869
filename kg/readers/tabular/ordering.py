"""Row order from free-form positions and timestamps."""

import numpy as np
import polars as pl

from kg.readers.tabular.cells import normalize_numbers
from kg.readers.tabular.sheets import Sheet
from kg.readers.times.timestamps import TimestampError, parse_timestamps, sort_within_groups
from kg.utils.arrays import Ints


def order_by_position(sheet: Sheet, groups: Ints) -> Ints:
    """Return the row indices sorted by `groups`, then by ``position``, then by row."""
    cells = normalize_numbers(sheet.get_column("position"))
    sheet.reject_invalid_rows(
        ~cells.str.contains(r"^-?[0-9]{1,18}([.,\s'][0-9]{1,18})*$").fill_null(False),
        "position",
        "the position {} is not a number. Number every lecture, or remove the column.",
    )
    outline = cells.str.extract_all(r"-?\d+").cast(pl.List(pl.Int64))
    decimal = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
    has_thousands = cells.str.contains(r"^\d{1,3}([.,\s']\d{3})+$")
    integer = cells.str.replace_all(r"[.,\s']", "").cast(pl.Float64, strict=False)
    sort_keys = [outline]
    if not decimal.has_nulls():
        sort_keys.append(decimal)
    if has_thousands.any() and (has_thousands | (outline.list.len() == 1)).all():
        sort_keys.append(integer)
    first_order, *other_orders = (sort_within_groups(groups, sort_key) for sort_key in sort_keys)
    is_ambiguous = np.zeros(len(sheet), bool)
    for order in other_orders:
        is_ambiguous[order[order != first_order]] = True
    sheet.reject_invalid_rows(
        pl.Series(is_ambiguous),
        "position",
        "the position {} can be read in two ways. Use whole numbers.",
    )
    return first_order


def order_by_time(sheet: Sheet, groups: Ints) -> Ints:
    """Return the row indices sorted by `groups`, then by ``time`` if present, then by row."""
    if not sheet.has_values("time"):
        return np.argsort(groups, kind="stable")
    cells = sheet.get_column("time")
    sheet.reject_invalid_rows(
        cells.is_null(), "time", "the time is empty. Fill it in, or delete the row."
    )
    try:
        timestamps = parse_timestamps(cells, groups)
    except TimestampError as error:
        sheet.raise_row_error(error.index, error.describe(cells))
    return sort_within_groups(groups, timestamps.seconds)
