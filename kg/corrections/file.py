"""Durable edits of a corrections table, which leave all other bytes of the file unchanged."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from kg.correction_rows import Correction
from kg.errors import InputError
from kg.io.atomic import check_output, translate_write_errors, write_atomically
from kg.io.files import PathLike
from kg.io.scratch import SCRATCH_PREFIX, acquire_lock
from kg.io.spreadsheet import encode_cells
from kg.readers.tabular.corrections import (
    CORRECTIONS,
    DELIMITED_SUFFIXES,
    MAX_FILE_BYTES,
    DelimitedText,
    check_size,
    find_header_index,
    parse_corrections,
    read_corrections,
    read_limited_bytes,
    split_delimited_text,
)

__all__ = ["MAX_FILE_BYTES", "CorrectionsFile"]

_LINE_ENDING = re.compile(r"\r\n|\r|\n")


class CorrectionsFile:
    """A corrections table on disk. It holds no state, so threads and processes may share a path.

    An edit rereads the file under a lock, and replaces it atomically after an fsync.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def check_writable(self) -> None:
        """Raise InputError unless the file is absent, or a delimited table that can be edited."""
        self._check_path()
        self.read_rows()

    def _check_path(self) -> None:
        if self.path.suffix.lower() not in DELIMITED_SUFFIXES:
            raise InputError(
                f"{self.path}: only {', '.join(DELIMITED_SUFFIXES)} tables can be edited. "
                "Save the corrections as CSV."
            )
        check_output(self.path, ())
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise InputError(f"{self.path}: is read-only. Make it writable.")

    def read_rows(self) -> list[Correction]:
        """Return the rows, valid or not; none if the file is absent."""
        return read_corrections(self.path) if self.path.exists() else []

    def append_row(self, correction: Correction) -> Correction:
        """Append `correction`, and return it with its row number once it is on disk."""
        if error := correction.find_error():
            raise InputError(f"{self.path}: cannot append the correction: {error}.")
        with self._lock_text() as text:
            rows = parse_corrections(self.path, text.grid)
            raw_rows = self._append_raw_row(text, correction)
            self._write_rows(text, raw_rows, [*rows, correction])
        return replace(correction, row=len(raw_rows))

    def remove_row(self, correction: Correction) -> bool:
        """Delete the row that equals `correction`, and return whether there was one.

        Among equal rows it is the one numbered ``correction.row``, or else the last.
        """
        with self._lock_text() as text:
            rows = parse_corrections(self.path, text.grid)
            if not (numbers := [row.row for row in rows if row == correction]):
                return False
            number = correction.row if correction.row in numbers else numbers[-1]
            raw_rows = text.raw_rows[: number - 1] + text.raw_rows[number:]
            self._write_rows(text, raw_rows, [row for row in rows if row.row != number])
        return True

    @contextmanager
    def _lock_text(self) -> Iterator[DelimitedText]:
        """Hold the lock, and yield the current content."""
        self._check_path()
        directory = self.path.resolve().parent
        with translate_write_errors(self.path):
            directory.mkdir(parents=True, exist_ok=True)
            with acquire_lock(directory / f"{SCRATCH_PREFIX}corrections"):
                content = read_limited_bytes(self.path) if self.path.exists() else b""
                yield split_delimited_text(self.path, content)

    def _append_raw_row(self, text: DelimitedText, correction: Correction) -> list[str]:
        """Return the raw rows with `correction`, and with the header or column that it needs."""
        raw_rows, delimiter = list(text.raw_rows), text.delimiter
        newline = next((m[0] for row in raw_rows if (m := _LINE_ENDING.search(row[-2:]))), "\n")
        if raw_rows and not raw_rows[-1].endswith(("\r", "\n")):
            raw_rows[-1] += newline
        if (index := find_header_index(self.path, text.grid)) is None:
            header = list(CORRECTIONS.columns)
            delimiter = "\t" if self.path.suffix.lower() == ".tsv" else ","
            raw_rows.append(delimiter.join(header) + newline)
        elif "object" not in CORRECTIONS.locate_columns(header := text.grid[index]):
            header = [*header, "object"]
            raw_rows[index] = raw_rows[index].rstrip("\r\n") + f"{delimiter}object{newline}"
        cells = [""] * len(header)
        for name, column in CORRECTIONS.locate_columns(header).items():
            cells[column] = encode_cells(getattr(correction, name))[0]
        # A spreadsheet may split at another separator than the file's, and so expose a formula.
        needs_quotes = re.search("[,;|#]", "".join(cells))
        line = io.StringIO()
        csv.writer(
            line,
            delimiter=delimiter,
            lineterminator=newline,
            quoting=csv.QUOTE_ALL if needs_quotes else csv.QUOTE_MINIMAL,
        ).writerow(cells)
        return [*raw_rows, line.getvalue()]

    def _write_rows(
        self, text: DelimitedText, raw_rows: Sequence[str], expected: list[Correction]
    ) -> None:
        """Write in the file's encoding, or in UTF-8 if that would not read back as `expected`."""
        for bom, encoding in ((text.bom, text.encoding), (codecs.BOM_UTF8, "utf-8")):
            with suppress(UnicodeEncodeError):
                content = check_size(self.path, bom + "".join(raw_rows).encode(encoding))
                grid = split_delimited_text(self.path, content).grid
                if parse_corrections(self.path, grid) == expected:
                    with write_atomically(self.path) as temporary_path:
                        temporary_path.write_bytes(content)
                    return
        raise InputError(f"{self.path}: the edited table would not read back, so it is unchanged.")
