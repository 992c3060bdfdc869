"""Sources with named fields: JSON Lines, Parquet and data frames."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, NoReturn

import polars as pl

from kg.errors import InputError
from kg.io.files import File, SourceFile, read_bytes, read_text
from kg.utils.text import strip_code_fence

# Numbers stay as they were written: as an id, 1.10 is not 1.1.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)


@dataclass(frozen=True)
class FrameSource(SourceFile):
    """A data frame in memory, which the readers validate like a Parquet file of the same name."""

    frame: pl.DataFrame = field(compare=False)

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, table: str) -> FrameSource:
        """Wrap `frame`, which holds the table named `table`."""

        def reject_path_access() -> NoReturn:
            raise TypeError(f"The {table} frame is in memory and has no path.")

        return cls(f"{table}.parquet", 0, reject_path_access, frame)


class Records(NamedTuple):
    """The records of a source. Columns are converted to text on demand."""

    rows: pl.Series  # the 1-based row numbers
    names: list[str]
    column: Callable[[str], pl.Series]  # as text; a list is given as its JSON


def read_json_records(path: File, max_rows: int | None = None) -> Records:
    """Read one JSON object per line, from at most `max_rows` lines."""
    rows, records = [], []
    for row, line in enumerate(
        strip_code_fence(read_text(path)).split("\n", max_rows or -1)[:max_rows], 1
    ):
        if not line.strip():
            continue
        try:
            record = _DECODER.decode(line)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, row {row}: not one whole JSON object, so the file is cut off or is not "
                "JSON Lines. Write each record as {...} on a line of its own."
            )
        rows.append(row)
        records.append(record)
    names = dict.fromkeys(chain.from_iterable(records))
    if any(name != name.casefold() for name in names):
        records = [{name.casefold(): value for name, value in record.items()} for record in records]
    return Records(
        pl.Series(rows, dtype=pl.UInt32),
        list(dict.fromkeys(map(str.casefold, names))),
        lambda name: pl.Series(
            [_format_value(record.get(name)) for record in records], dtype=pl.String
        ),
    )


def read_parquet_records(path: File, max_rows: int | None = None) -> Records:
    """Read at most `max_rows` rows of a Parquet file or a `FrameSource`."""
    with _translate_parquet_errors(path):
        if isinstance(path, FrameSource):
            frame = path.frame.slice(0, max_rows)
        else:
            frame = pl.read_parquet(io.BytesIO(read_bytes(path)), n_rows=max_rows)

    def get_column(name: str) -> pl.Series:
        with _translate_parquet_errors(path):
            return _cast_to_text(frame.get_column(name))

    rows = pl.int_range(1, len(frame) + 1, dtype=pl.UInt32, eager=True)
    return Records(rows, frame.columns, get_column)


@contextmanager
def _translate_parquet_errors(path: File) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{path}: the Parquet data is cut off or damaged. Export it again."
        ) from error


def _cast_to_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series([_format_value(value) for value in column.to_list()], dtype=pl.String)
    if column.dtype.is_float():  # pandas stores whole numbers as floats when one is missing
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def _format_value(value: object) -> str | None:
    if value is None or (isinstance(value, str) and value.isascii()):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    # JSON can hold a lone surrogate, which UTF-8 cannot encode.
    return text.encode(errors="replace").decode()
