"""Streaming of JSON records and table rows from log files of any size."""

import csv
import io
import json
import re
from collections.abc import Iterator
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import polars as pl

from kg.diagnostics import SkipReport
from kg.errors import InputError
from kg.io.files import File, detect_encoding, open_bytes, read_lines, read_prefix
from kg.readers.tabular.grids import LEADING_ROW_COUNT, detect_delimiter, parse_leading_rows
from kg.readers.tabular.sheets import split_file_name
from kg.readers.tabular.workbooks import read_workbook_grids
from kg.utils.text import replace_invalid_characters

_DECODER = json.JSONDecoder(strict=False)


class LogStream:
    """A file and its decoded `prefix`. Only a workbook is ever loaded into memory whole."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.is_workbook = split_file_name(file)[1] == ".xlsx"
        text, self._encoding = ("", "") if self.is_workbook else read_prefix(file)
        self.prefix = text.lstrip("\ufeff \t\n")

    @cached_property
    def leading_rows(self) -> list[list[str]]:
        """The first rows, if the file is a table."""
        if self.is_workbook:
            return self._worksheet.head(LEADING_ROW_COUNT).to_list()
        return parse_leading_rows(self.prefix, self._delimiter)

    def iterate_rows(self) -> Iterator[list[str]]:
        """Yield the cells of each row."""
        if self.is_workbook:
            yield from self._worksheet.to_list()
            return
        with open_bytes(self.file) as stream:  # the first non-ASCII name may be far into the file
            lines = read_lines(self.file, detect_encoding(stream), "replace")
        reader = csv.reader(lines, delimiter=self._delimiter, strict=True)
        try:
            yield from reader
        except csv.Error as error:
            raise InputError(
                f"{self.file}, line {reader.line_num}: a quoted cell does not close where it "
                "should, so the file is cut off or has a stray quote. Export it again."
            ) from error

    def iterate_records(
        self, skip_report: SkipReport, list_name: str = ""
    ) -> Iterator[dict[str, Any]]:
        """Yield the JSON objects from lines, from arrays, or from lists under `list_name`."""
        values = (
            self._iterate_line_values(skip_report)
            if self._is_line_delimited()
            else self._iterate_document_values(list_name)
        )
        for value in values:
            pending = [value]
            while pending:
                value = pending.pop()
                children = value.get(list_name) if isinstance(value, dict) else value
                if isinstance(children, list):
                    pending += reversed(children)
                elif isinstance(value, dict):
                    yield value
                else:
                    skip_report.record_skip("value", "that is no record")

    def _is_line_delimited(self) -> bool:
        """Return whether each line is a record, not part of one JSON document."""
        first, line_end, rest = self.prefix.partition("\n")
        if not first.startswith("{"):  # a logger's prefix may also start with a bracket
            return not re.match(r"\[\s*($|[{\[\]])", first)
        is_complete_line = bool(line_end) and first.rstrip().endswith("}")
        return is_complete_line or bool(re.match(r"\{.*\}\s*\n", rest))

    def _iterate_line_values(self, skip_report: SkipReport) -> Iterator[object]:
        for row, line in enumerate(read_lines(self.file, self._encoding, "replace"), 1):
            if line.strip():
                try:
                    # Skip any prefix that syslog or a Python logger adds.
                    yield _DECODER.decode(line[line.index("{") :].rstrip(", \n"))
                except ValueError, RecursionError:
                    skip_report.record_skip("line", "cut off or not JSON", f"line {row}")

    def _iterate_document_values(self, list_name: str) -> Iterator[object]:
        import ijson

        is_page = bool(re.search(rf'"{list_name}"\s*:\s*\[', self.prefix))
        item_path = "item" if self.prefix.startswith("[") else f"{list_name}.item" * is_page
        with open_bytes(self.file) as stream:
            text = io.TextIOWrapper(stream, self._encoding, "replace")
            utf8 = SimpleNamespace(read=lambda size: text.read(size).encode())
            try:
                yield from ijson.items(utf8, item_path, multiple_values=True)
            except ijson.JSONError:
                # The parser's own message quotes the file, and so may name a learner.
                raise InputError(
                    f"{self.file}: the JSON is cut off or damaged. Export it again."
                ) from None

    @property
    def _worksheet(self) -> pl.Series:
        return max(read_workbook_grids(self.file), key=len, default=pl.Series())

    @cached_property
    def _delimiter(self) -> str:
        lines = self.prefix.split("\n", LEADING_ROW_COUNT)[:LEADING_ROW_COUNT]
        return detect_delimiter("\n".join(lines))


def get_nested_text(record: object, *path: str) -> str:
    """Return the string or integer at `path` in nested objects as text; empty if absent."""
    for name in path:
        record = record.get(name) if isinstance(record, dict) else None
    if isinstance(record, str):
        is_plain = record.isascii() and "\0" not in record
        return (record if is_plain else replace_invalid_characters(record)).strip()
    return str(record) if isinstance(record, int) else ""
