"""The graph and table that a worker serves, and their replacement when the files change."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

from kg.errors import InputError
from pipelines.context import QueryContext
from pipelines.recommend import Recommender
from pipelines.server.settings import ServerSettings

logger = logging.getLogger("uvicorn.error")

type FileSignature = tuple[int, ...] | None
type WarmUp = Callable[[ServingState], object]


class ServingState:
    """One version of the files with its indexes. A request uses one state from start to end."""

    def __init__(self, settings: ServerSettings) -> None:
        self.settings, self.loaded_at = settings, time.time()
        self.context = QueryContext(
            settings.graph, settings.table, settings.encoder, suggest_names=False
        )
        self.context.graph_name = "The graph"  # error responses disclose no path
        self._values: dict[object, Any] = {}
        self._locks: dict[object, Lock] = {}

    @cached_property
    def recommender(self) -> Recommender:
        """The next-lecture ranker. Raises an `InputError` for a general graph."""
        return Recommender(self.context.graph, self.context.table, self.context)

    def get_or_build[T](self, build: Callable[[ServingState], T]) -> T:
        """Return ``build(self)``, which is called once for this state, on any thread."""
        with self._locks.setdefault(build, Lock()):
            if build not in self._values:
                self._values[build] = build(self)
        value: T = self._values[build]
        return value


class StateLoader:
    """Holds the current state. `error` says why the files on disk are not being served."""

    def __init__(self, settings: ServerSettings, warm_ups: Sequence[WarmUp] = ()) -> None:
        """Load and warm the files, or raise. `warm_ups` run on each state before it serves."""
        self._settings, self._warm_ups = settings, warm_ups
        self._attempted = self._polled = self._read_signatures()
        self.error: str | None = None
        self.state = self._load_state()

    def poll_files(self, lock: AbstractContextManager[object] | None = None) -> bool | None:
        """Switch to files that changed and then stayed unchanged since the previous call.

        Returns whether the switch succeeded, or None if none was due. Loading holds `lock`.
        """
        previous, self._polled = self._polled, self._read_signatures()
        if self._polled == self._attempted or self._polled != previous:
            return None
        try:
            with lock or nullcontext():
                self._attempted = self._read_signatures()
                self.state, self.error = self._load_state(), None
        except Exception as error:  # no file may stop the server
            self.error = str(error) or type(error).__name__
            logger.warning("The previous files stay in service: %s", self.error)
        else:
            logger.info("Switched to graph %.12s", self.state.context.graph.fingerprint)
        return self.error is None

    def _load_state(self) -> ServingState:
        state = ServingState(self._settings)
        reasons = set()
        for warm_up in self._warm_ups:
            try:
                warm_up(state)
            except InputError as error:  # such as a course query on a general graph
                reasons.add(str(error))
        for reason in sorted(reasons):
            logger.warning("Some queries are unavailable: %s", reason)
        return state

    def _read_signatures(self) -> tuple[FileSignature, FileSignature]:
        return _read_signature(self._settings.graph), _read_signature(self._settings.table)


def _read_signature(path: Path) -> FileSignature:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
