"""Builds in another process, which may hang, abort or run out of memory without ending the run."""

import multiprocessing
import resource
import signal
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

MOST_MEMORY = 3 * 2**30
MOST_GROWTH_KIB = 400 * 2**10
MOST_SECONDS = 2.0  # of CPU time; linear code needs a fraction of it for the largest case
BUILT, REFUSED = "built", "refused"


class BuildOutcome(NamedTuple):
    """`BUILT`, `REFUSED`, or a fault and where it arose."""

    verdict: str
    detail: str = ""
    seconds: float = 0


class Worker:
    """A process that is started again whenever it dies."""

    def __init__(self, mine: int | None) -> None:
        self._mine = mine
        self._start_process()

    def build(self, source: Path, seconds: float = MOST_SECONDS) -> BuildOutcome:
        """Build a graph from the source, and write it beside it."""
        self._pipe.send((source, seconds))
        try:
            if self._pipe.poll(30 * seconds):
                return self._pipe.recv()
            verdict = "hang"
        except EOFError:
            self._process.join()
            verdict = "hang" if self._process.exitcode == -signal.SIGVTALRM else "abort"
        self.close()
        self._start_process()
        return BuildOutcome(verdict, seconds=seconds)

    def close(self) -> None:
        """End the process."""
        self._process.kill()
        self._process.join()

    def _start_process(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(
            target=_serve_builds, args=(other_end, self._mine), daemon=True
        )
        self._process.start()
        other_end.close()
        self._pipe.recv()


class BuildTimeout(BaseException):
    """Not an Exception, so that no reader takes it for bad input."""


def _serve_builds(pipe: Connection, mine: int | None) -> None:
    from kg import sample
    from kg.errors import InputError
    from pipelines.build import build

    def interrupt(*_: object) -> None:
        raise BuildTimeout

    warnings.simplefilter("ignore")
    build(sample.FOLDER)  # imports are not the input's cost
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    signal.signal(signal.SIGPROF, interrupt)
    pipe.send(None)
    while True:
        source, seconds = pipe.recv()
        started, peak = time.process_time(), _get_peak_kib()
        verdict, detail = BUILT, ""
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            signal.setitimer(signal.ITIMER_VIRTUAL, 2 * seconds)  # ends native code too
            try:
                build(source, source.parent / "graph.h5", mine=mine)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except InputError as error:
            verdict, detail = REFUSED, str(error)
        except BaseException as error:  # a panic in Rust is no Exception either
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "/kg/" in frame.filename][-1:] or frames[:1]
            verdict = f"{type(error).__name__} in {Path(last[0].filename).stem} {last[0].name}"
            detail = "".join(traceback.format_exception(error, limit=-6))[-2000:]
        if _get_peak_kib() - peak > MOST_GROWTH_KIB and verdict in (BUILT, REFUSED):
            verdict = "memory"
        pipe.send(BuildOutcome(verdict, detail, time.process_time() - started))


def _get_peak_kib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
