"""Runs the torchbiggraph package in a process of its own.

PBG starts workers by importing the main module again, and sets torch to one thread permanently.
Neither should happen to a program that only called ``pretrain``.
"""

import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

from kg.errors import InputError, TrainingError
from kg.io.scratch import create_scratch_directory

_SUPERVISED = "--supervised"


def require_pbg() -> None:
    """Raise InputError if torchbiggraph is not installed."""
    if not (find_spec("torchbiggraph") and find_spec("pkg_resources")):
        raise InputError('PyTorch-BigGraph is not installed. In a clone, run: pip install ".[pbg]"')


def run_pbg(config: Path) -> Iterator[float]:
    """Train with a ``config.json``, and yield each epoch's seconds as PBG measures them."""
    command = [sys.executable, "-m", __name__, str(config.resolve()), _SUPERVISED]
    with (
        create_scratch_directory() as scratch_directory,
        (scratch_directory / "errors").open("w+", errors="replace") as error_file,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,  # PBG exits when this closes, even if we are killed
            stdout=subprocess.PIPE,
            stderr=error_file,
            cwd=Path(__file__).resolve().parents[2],
            env=os.environ | {"TMPDIR": str(scratch_directory)},
            text=True,
        ) as process,
    ):
        assert process.stdout
        for line in process.stdout:
            if isinstance(report := json.loads(line), float):
                yield report
            elif report["errno"]:
                raise OSError(report["errno"], report["reason"])
            else:
                raise TrainingError(f"PyTorch-BigGraph failed: {report['reason']}")
        if status := process.wait():
            error_file.seek(0)
            reason = (
                error_file.read().strip().rpartition("\n")[2] if status > 0 else "it was killed"
            )
            raise TrainingError(f"PyTorch-BigGraph failed: {reason or f'exit status {status}'}")


class _EpochTimeHandler(logging.Handler):
    """Prints the total training seconds of each epoch's buckets."""

    seconds = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if match := re.search(r"Processed \d+ edges in ([\d.]+) s", record.getMessage()):
            self.seconds += float(match[1])
        elif record.getMessage().startswith("Finished epoch"):
            print(self.seconds, flush=True)
            self.seconds = 0.0


def load_config(path: Path) -> Any:
    """Parse `path` into PBG's configuration object."""
    from torchbiggraph import config, schema

    def unpack_optional(annotation: Any) -> Any:
        if type(None) not in get_args(annotation):
            raise TypeError("Not an optional type")
        return get_args(annotation)[0]

    # PBG tests for Optional[x] by identity, which fails once typing's cache has dropped it.
    schema.unpack_optional = unpack_optional
    return config.parse_config(json.loads(path.read_text()))


def _main(path: Path, is_supervised: bool) -> None:
    """Run PBG; unless `is_supervised`, without modifications, as benchmarks require."""
    logging.getLogger("torchbiggraph").setLevel(logging.INFO)
    logging.getLogger("torchbiggraph").addHandler(_EpochTimeHandler())
    if is_supervised:
        from encoders.pbg.guards import exit_with_supervisor, train_guarded

        exit_with_supervisor()
        train_guarded(load_config(path))
    else:
        from torchbiggraph.train import train

        train(load_config(path))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), _SUPERVISED in sys.argv[2:])
