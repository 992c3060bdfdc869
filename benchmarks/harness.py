"""What the benchmarks share: arguments, timed processes and reports."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil

from encoders.distributed import get_thread_count

KG = [sys.executable, "-c", "from pipelines.cli import main; main()"]
_PACKAGES = ("mooc-kg", "numba", "numpy", "torch", "torchbiggraph", "pykeen", "torch-geometric")


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the data and output directories."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory that holds the data sets")
    parser.add_argument("-o", "--output", type=Path, default=Path("results"))
    return parser


@dataclass(frozen=True)
class ProcessResult:
    """A finished process."""

    seconds: float
    peak_megabytes: float
    stdout: str


def run_process(*command: object, environment: Mapping[str, str] | None = None) -> ProcessResult:
    """Time a command, and sample the memory of it and its children, shared pages counted once."""
    peak, finished = [0], threading.Event()

    def sample_memory(process: psutil.Process) -> None:
        due = 0.0
        while not finished.wait(0.01):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], process.memory_info().rss)
                if (started := time.perf_counter()) >= due:
                    family = [
                        member.memory_full_info() for member in (process, *process.children(True))
                    ]
                    peak[0] = max(peak[0], sum(getattr(used, "pss", used.rss) for used in family))
                    due = started + 50 * (time.perf_counter() - started)  # 2% of a core

    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = psutil.Popen(
            [str(word) for word in command],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env={**os.environ, **(environment or {})},
        )
        threading.Thread(target=sample_memory, args=(process,)).start()
        try:
            stdout = process.communicate()[0]
        finally:
            finished.set()
        seconds = time.perf_counter() - started
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{errors.read()[-3000:]}")
    return ProcessResult(seconds, peak[0] / 1e6, stdout)


def format_median_range(values: Iterable[float], style: str) -> str:
    """Return the median of `values`, with their range if it is not empty."""
    values = list(values)
    low, middle, high = (format(pick(values), style) for pick in (min, statistics.median, max))
    return middle if low == high else f"{middle} ({low}–{high})"


def format_markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def describe_machine() -> dict[str, Any]:
    """Return the processor and the library versions."""
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name\t: ")[1].partition("\n")[0]
    description: dict[str, Any] = {"processor": processor, "cores": get_thread_count()}
    description["python"] = platform.python_version()
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            description[package] = version(package)
    return description


def write_report(path: Path, text: str, records: object) -> None:
    """Print a report, and keep it as Markdown with its raw records as JSON."""
    used = describe_machine()
    text += "\n\n" + ", ".join(f"{name} {value}" for name, value in used.items()) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".md").write_text(text, encoding="utf-8")
    path.with_suffix(".json").write_text(
        json.dumps({"machine": used, "records": records}, indent=1)
    )
    print(text)
