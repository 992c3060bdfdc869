"""Change valid sources at random, and keep those that give neither a graph nor an InputError."""

import argparse
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from random import Random

from kg.errors import InputError
from kg.io.files import get_local_path
from kg.readers.archives import is_archive, open_archive
from kg.readers.bundles import open_directory
from tests.fuzz.mutations import mutate_content
from tests.fuzz.worker import BUILT, REFUSED, Worker

type Files = dict[str, bytes]

LARGEST_SEED = 50_000
SEEDS_OF_A_KIND = 6


def iterate_seeds(path: Path) -> Iterator[Files]:
    """Yield a directory's files, an archive packed and unpacked, or any other file alone."""
    if path.is_file() and path.stat().st_size <= LARGEST_SEED:
        yield {path.name: path.read_bytes()}
    if path.is_dir() or is_archive(path.name):
        with ExitStack() as stack, suppress(InputError):
            files = (open_directory(path) if path.is_dir() else open_archive(path, stack)).files
            if 0 < sum(file.size for file in files.values()) <= LARGEST_SEED:
                yield {name: get_local_path(file).read_bytes() for name, file in files.items()}


def write_source(files: Files, directory: Path) -> Path:
    """Write the files into an emptied directory."""
    shutil.rmtree(directory, ignore_errors=True)
    for name, content in files.items():
        (directory / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / "source" / name).write_bytes(content)
    return directory / "source"


def collect_valid_seeds(paths: list[Path], worker: Worker, scratch: Path) -> list[list[Files]]:
    """Return the seeds that build, grouped by file names so that kinds are sampled evenly."""
    kinds: dict[frozenset[str], list[Files]] = defaultdict(list)
    for files in (files for path in paths for files in iterate_seeds(path)):
        kind = kinds[frozenset(files)]
        is_selected = len(kind) < SEEDS_OF_A_KIND and files not in kind
        if is_selected and worker.build(write_source(files, scratch), seconds=30).verdict == BUILT:
            kind.append(files)
    return list(filter(None, kinds.values()))


def main() -> int:
    """Run until the CPU time is spent, or Ctrl-C. The status is 1 if there is a finding."""
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("seeds", type=Path, nargs="+", help="valid directories, archives and files")
    parser.add_argument("-o", "--output", type=Path, required=True, help="directory for findings")
    parser.add_argument("--seconds", type=float, default=60, help="CPU time to spend on builds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--mine", action="store_true", help="mine concepts too, which is slower")
    arguments = parser.parse_args()
    rng, verdicts, spent = Random(arguments.seed), Counter[str](), 0.0
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()), "case")
        worker = stack.enter_context(closing(Worker(None if arguments.mine else 0)))
        if not (kinds := collect_valid_seeds(arguments.seeds, worker, scratch)):
            parser.error("none of the seeds builds")
        print(f"{sum(map(len, kinds))} seeds of {len(kinds)} kinds", flush=True)
        iteration_count = [len(kind[0]) ** 0.7 for kind in kinds]
        stack.enter_context(suppress(KeyboardInterrupt))
        while spent < arguments.seconds:
            files = dict(rng.choice(rng.choices(kinds, iteration_count)[0]))
            changed = rng.choice(list(files))
            for _ in range(rng.choice((1, 1, 2, 3))):
                files[changed] = mutate_content(files[changed], rng)
            verdict, detail, seconds = worker.build(write_source(files, scratch))
            spent += seconds
            verdicts[verdict] += 1
            if verdict not in (BUILT, REFUSED) and verdicts[verdict] <= 3:
                finding_path = arguments.output / f"{verdict} {verdicts[verdict]}".replace(" ", "-")
                write_source(files, finding_path).with_name("fault.txt").write_text(
                    f"{changed}\n{detail}\n"
                )
                print(f"{finding_path}: {changed}", flush=True)
    print(*(f"{count:>7,} {verdict}" for verdict, count in verdicts.most_common()), sep="\n")
    return bool(verdicts.keys() - {BUILT, REFUSED})


if __name__ == "__main__":
    sys.exit(main())
