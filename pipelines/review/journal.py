"""Idempotent writes to a corrections table, and the record of who wrote which row.

The table has no column for an author or a request, so these are in an SQLite journal in the cache
directory. A request is journaled before its row is written: after a crash at any point, a retry
finds it. If the journal is lost, no correction is; the rows can only no longer be undone.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from kg.correction_rows import Correction
from kg.corrections.file import CorrectionsFile
from kg.io.files import get_cache_directory
from kg.io.scratch import acquire_lock
from pipelines.context import QueryContext
from pipelines.review.decisions import ConflictError, Decisions

# `owns_row` is 1 for the request that last appended a row with these cells, until it is undone.
# Its row is in the table if the table has more than `prior_count` rows with these cells.
_SCHEMA = """CREATE TABLE IF NOT EXISTS requests
    (id TEXT PRIMARY KEY, reviewer, action, subject, object, owns_row, is_undone, prior_count)"""
_SELECT_REQUEST = """SELECT reviewer, owns_row, is_undone, prior_count, action, subject, object
    FROM requests WHERE id = ?"""
_RELEASE_ROW = "UPDATE requests SET owns_row = 0 WHERE action = ? AND subject = ? AND object = ?"


class SavedCorrection(NamedTuple):
    """A row that is in the table, and whether this request wrote it."""

    correction: Correction
    is_own: bool


class CorrectionJournal:
    """Serializes the reviewers of one corrections table, across threads and processes."""

    def __init__(self, path: Path) -> None:
        self.file = CorrectionsFile(path)
        digest = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:24]
        self._path = get_cache_directory() / f"review-{digest}.sqlite"

    def save_correction(
        self,
        context: QueryContext,
        correction: Correction,
        request_id: str,
        reviewer: str,
        *,
        overrule: bool = False,
    ) -> SavedCorrection:
        """Append `correction` unless this request, or an equivalent row, is already saved.

        With `overrule`, a verdict may follow the opposite one on the same pair.
        """
        cells = correction.action, correction.subject, correction.object
        with self._open_database() as database:
            rows = self.file.read_rows()
            equal_rows = [row for row in rows if row == correction]
            if request := database.execute(_SELECT_REQUEST, [request_id]).fetchone():
                author, owns_row, is_undone, prior_count, *journaled_cells = request
                if is_undone or (author, *journaled_cells) != (reviewer, *cells):
                    raise ConflictError(f"The request {request_id} was undone, or is another one.")
                if owns_row and len(equal_rows) > prior_count:
                    return SavedCorrection(equal_rows[-1], is_own=True)
            if row := Decisions(context, rows).check_correction(correction, overrule=overrule):
                return SavedCorrection(row, is_own=False)
            with database:
                database.execute(_RELEASE_ROW, cells)
                database.execute(
                    "REPLACE INTO requests VALUES (?, ?, ?, ?, ?, 1, 0, ?)",
                    [request_id, reviewer, *cells, len(equal_rows)],
                )
            return SavedCorrection(self.file.append_row(correction), is_own=True)

    def undo_request(self, request_id: str, reviewer: str) -> None:
        """Remove the row that `reviewer` wrote with `request_id`. A repeat removes nothing."""
        with self._open_database() as database:
            request = database.execute(_SELECT_REQUEST, [request_id]).fetchone()
            if not request or request[0] != reviewer:
                raise ConflictError(f"This reviewer wrote no row with the request {request_id}.")
            _, owns_row, _, prior_count, *cells = request
            if owns_row and self.file.read_rows().count(Correction(*cells)) > prior_count:
                self.file.remove_row(Correction(*cells))
            with database:
                database.execute(
                    "UPDATE requests SET owns_row = 0, is_undone = 1 WHERE id = ?", [request_id]
                )

    def read_own_requests(self, reviewer: str) -> dict[Correction, str]:
        """Map each row that `reviewer` may undo to the id of its request."""
        query = "SELECT id, action, subject, object FROM requests WHERE reviewer = ? AND owns_row"
        with self._open_database() as database:
            requests = database.execute(query, [reviewer])
            return {Correction(*cells): request_id for request_id, *cells in requests}

    @contextmanager
    def _open_database(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with acquire_lock(self._path), closing(self._connect_database()) as database:
            yield database

    def _connect_database(self) -> sqlite3.Connection:
        """Open the journal, or start a new one if it is corrupt."""
        database = sqlite3.connect(self._path)
        try:
            database.execute(_SCHEMA)
        except sqlite3.DatabaseError as error:
            database.close()
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            self._path.unlink()
            return self._connect_database()
        return database
