"""SIGKILL commands at seeded random moments, and check that nothing is lost.

python -m benchmarks.speed.kills [--kills 50]

Each command runs on a generated catalogue, with an empty cache, over the output of an earlier
catalogue. Half of the kills fall anywhere in the run. The others fall just after the staging
directory appears, which chance would rarely hit. Only the first process is killed: others must
end by themselves. The exit status is 1 if any check fails.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import KG, format_markdown_table, run_process, write_report
from benchmarks.speed.generate import generate_catalogue
from kg.errors import InputError
from kg.graph import Graph
from kg.graph_file import load_graph
from kg.io.scratch import SCRATCH_PREFIX, create_scratch_directory
from kg.table import EmbeddingTable, load_table
from kg.utils.arrays import normalize_rows

# In the order in which they need each other. Each writes into a directory of its own, here "out".
COMMANDS = {
    "build": "build {source} -o {out}/graph.h5",
    "pretrain": "pretrain {graph} -o {out}/table.h5 --epochs 5",
    "pretrain transe": "pretrain {graph} -o {out}/table.h5 --method transe --no-text --epochs 20",
    "pretrain pbg": "pretrain {graph} -o {out}/table.h5 --method pbg --partitions 2 --epochs 4",
    "update": "update {graph} {earlier_table} -o {out}/table.h5",
    "prerequisites": "prerequisites {graph} {table} -o {out}/pairs.csv",
    "recommend": "recommend {graph} {table} --views {views} -o {out}/next.csv",
    "report": "report {graph} {table} -o {out}/report.html",
    "export catalogue": "export {graph} --to catalogue -o {out}",
    "export triples": "export {graph} --to triples -o {out}",
    "export npy": "export {table} --to npy -o {out}/vectors.npy",
    "export projector": "export {table} --to projector -o {out}",
}
_MIN_COSINE = 0.99  # texts that are batched otherwise are rounded otherwise
_MAX_DISTANCE_DIFFERENCE = 0.05  # PBG takes no seed
_WRITING_SECONDS, _ENDING_SECONDS = 0.02, 20


@dataclass(frozen=True)
class CatalogueVersion:
    """A catalogue, and each command's output from an uninterrupted run."""

    directory: Path
    encoder: str | None

    def get_output_directory(self, name: str) -> Path:
        return self.directory / name / "out"

    def build_command(self, name: str, out: Path) -> list[str]:
        paths = {
            "source": self.directory / "catalogue.zip",
            "views": self.directory / "catalogue" / "views.csv",
            "graph": self.get_output_directory("build") / "graph.h5",
            "table": self.get_output_directory("pretrain") / "table.h5",
            "earlier_table": self.directory.parent / "earlier" / "pretrain" / "out" / "table.h5",
        }
        words = [word.format(out=out, **paths) for word in COMMANDS[name].split()]
        chosen = ["--encoder", self.encoder] if self.encoder and name == "pretrain" else []
        return [*KG, *words, *chosen, "--quiet"]


@dataclass(frozen=True)
class KillResult:
    """One kill, what the output was after it, and the checks that failed."""

    command: str
    seconds: float
    state: str
    faults: list[str]


def generate_catalogue_versions(
    root: Path, scale: float, encoder: str | None
) -> tuple[CatalogueVersion, CatalogueVersion]:
    """Return an earlier catalogue, and a later one with more lectures."""
    earlier, later = (
        CatalogueVersion(root / "earlier", encoder),
        CatalogueVersion(root / "later", encoder),
    )
    for version in earlier, later:
        tables = generate_catalogue(version.directory / "catalogue", scale, words=100)
        if version is earlier:
            lectures = pl.read_csv(tables / "lectures.csv")
            lectures.head(len(lectures) * 9 // 10).write_csv(tables / "lectures.csv")
        shutil.make_archive(str(tables), "zip", tables)
    return earlier, later


def create_environment(directory: Path) -> dict[str, str]:
    """Return variables that put the cache and temporary files in `directory`, with one thread."""
    (directory / "tmp").mkdir(parents=True, exist_ok=True)
    variables = {"KG_CACHE_DIR": str(directory / "cache"), "TMPDIR": str(directory / "tmp")}
    return variables | {"OMP_NUM_THREADS": "1", "KG_CHECKPOINT_SECONDS": "0.2"}


def run_and_kill(
    command: list[str], directory: Path, delay: float, after_staging: bool
) -> list[str] | None:
    """Run and kill the command. Returns the faults, or None if it ended first."""
    with psutil.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | create_environment(directory)
    ) as process:
        while (
            after_staging
            and process.poll() is None
            and not any(directory.glob(f"out/{SCRATCH_PREFIX}*"))
        ):
            time.sleep(0.001)
        time.sleep(delay)
        children = []
        with suppress(psutil.NoSuchProcess):
            children = process.children(recursive=True)
            process.kill()
    if process.returncode == 0:
        return None
    deadline = time.monotonic() + _ENDING_SECONDS
    while (children := list(filter(_is_alive, children))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for child in children:
        child.kill()
    faults = [f"process {child.pid} outlived it" for child in children]
    return faults + [f"it failed with status {process.returncode}"] * (process.returncode > 0)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False


def read_visible_files(directory: Path) -> dict[str, bytes]:
    """Return the content of each file that is not hidden."""
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def matches_expected_output(out: Path, name: str, version: CatalogueVersion) -> bool:
    """Return whether the output equals that of an uninterrupted run."""
    expected = version.get_output_directory(name)
    if not (expected / "table.h5").exists():
        return read_visible_files(out) == read_visible_files(expected)
    try:
        tables = [load_table(directory / "table.h5") for directory in (out, expected)]
    except InputError:
        return False
    if tables[0].graph_fingerprint != tables[1].graph_fingerprint:
        return False
    if tables[0].method == "pbg":
        graph = load_graph(version.get_output_directory("build") / "graph.h5")
        return (
            abs(
                _compute_relative_distance(graph, tables[0])
                - _compute_relative_distance(graph, tables[1])
            )
            < _MAX_DISTANCE_DIFFERENCE
        )
    cosines = np.sum(normalize_rows(tables[0].vectors) * normalize_rows(tables[1].vectors), axis=1)
    return bool(cosines.mean() >= _MIN_COSINE)


def _compute_relative_distance(graph: Graph, table: EmbeddingTable) -> float:
    """Return TransE's mean edge distance divided by that with shuffled tails; 1 is chance."""
    assert table.relation_vectors is not None
    heads, relations, tails = graph.edges.T
    moved = table.vectors[heads] + table.relation_vectors[relations]
    true, shuffled = (
        np.linalg.norm(moved - table.vectors[ends], axis=1).mean()
        for ends in (tails, np.random.default_rng(0).permutation(tails))
    )
    return float(true / shuffled)


def classify_output(
    out: Path, name: str, earlier: CatalogueVersion, later: CatalogueVersion
) -> str:
    """Return the state of a killed run's output."""
    actual, old, new = map(
        read_visible_files,
        (out, earlier.get_output_directory(name), later.get_output_directory(name)),
    )
    if actual == old:
        return "earlier"
    if matches_expected_output(out, name, later):
        return "new"
    is_unmixed = actual.items() <= old.items() or actual.items() <= new.items()
    return "moving in" if is_unmixed and (out / ".kg-incoming").is_dir() else "damaged"


def find_temporary_files(directory: Path) -> list[str]:
    """Return the remaining staging files, locks, journals and checkpoints."""
    patterns = (f"**/{SCRATCH_PREFIX}*", "**/.kg-incoming", "**/*.lock", "**/*-journal")
    temporary = [*directory.glob("tmp/**/*"), *directory.glob("cache/checkpoints/**/*")]
    actual = {path for pattern in patterns for path in directory.glob(pattern)}
    actual.update(filter(Path.is_file, temporary))
    return sorted(str(path.relative_to(directory)) for path in actual)


def run_trial(
    name: str,
    earlier: CatalogueVersion,
    later: CatalogueVersion,
    seconds: float,
    rng: random.Random,
) -> KillResult:
    """Kill one command, and run it again. `seconds` is how long it takes."""
    directory, faults, after_staging = later.directory.parent / "trial", None, rng.random() < 0.5
    out, max_delay = directory / "out", _WRITING_SECONDS if after_staging else seconds
    while faults is None:
        shutil.rmtree(directory, ignore_errors=True)
        shutil.copytree(earlier.get_output_directory(name), out)
        started = time.monotonic()
        faults = run_and_kill(
            later.build_command(name, out), directory, rng.random() * max_delay, after_staging
        )
        moment, max_delay = time.monotonic() - started, 0.8 * max_delay
    if (actual := classify_output(out, name, earlier, later)) == "damaged":
        faults.append("the output is neither the earlier nor the new one")
    try:
        run_process(*later.build_command(name, out), environment=create_environment(directory))
    except RuntimeError as error:
        faults.append(f"the rerun failed: {str(error).strip().splitlines()[-1]}")
    if not matches_expected_output(out, name, later):
        faults.append("the rerun's result is wrong")
    faults += [f"{path} is left" for path in find_temporary_files(directory)]
    return KillResult(name, round(moment, 2), actual, faults)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("results"))
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=0.004, help="of a platform's catalogue")
    parser.add_argument("--encoder", help="the text model, if not the default")
    arguments = parser.parse_args()
    rng, seconds, kills = random.Random(arguments.seed), {}, []
    with create_scratch_directory() as root:
        earlier, later = generate_catalogue_versions(root, arguments.scale, arguments.encoder)
        for version in earlier, later:
            for name in COMMANDS:
                out = version.get_output_directory(name)
                alone = run_process(
                    *version.build_command(name, out), environment=create_environment(out.parent)
                )
                seconds[name] = alone.seconds
        for name in islice(cycle(COMMANDS), arguments.kills):
            kills.append(run_trial(name, earlier, later, seconds[name], rng))
            print(kills[-1], file=sys.stderr)

    states = ("earlier", "new", "moving in", "damaged")
    counts = Counter((entry.command, entry.state) for entry in kills)
    failed = Counter(entry.command for entry in kills if entry.faults)
    rows = [[name, *(counts[name, state] for state in states), failed[name]] for name in COMMANDS]
    text = format_markdown_table(["command", *states, "failed a check"], rows)
    write_report(arguments.output / "kills", text, list(map(asdict, kills)))
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
