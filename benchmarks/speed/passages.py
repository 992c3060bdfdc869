"""The CPU time that positions add to `kg build`, and that of splitting a platform into passages.

python -m benchmarks.speed.passages DATA --baseline CHECKOUT_WITHOUT_POSITIONS
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from kg.graph import CONCEPT, COURSE, LECTURE, assign_type_ranges, require_course_graph
from kg.passages import build_passage_index
from pipelines.build import build

SOURCES = (
    "subtitles/huggingface-course.tar.gz",
    "subtitles/nyu-deep-learning-sbv.tar.gz",
    "olx/openedx-demo-2024.tar.gz",
    "cnxml/osbooks-physics.tar.xz",
)
_BUILD_SCRIPT = "import sys; from pipelines.build import build; build(sys.argv[1])"


def measure_build(checkout: Path, source: Path) -> float:
    """Return the CPU seconds of a process that builds `source` with the code in `checkout`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-c", _BUILD_SCRIPT, str(source.resolve())]
    subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": "."}, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_splitting(source: Path, lecture_count: int) -> tuple[int, float]:
    """Repeat the lectures of `source`; return their passage count and the CPU seconds to split."""
    graph = require_course_graph(build(source))
    texts, anchors = (
        list(islice(cycle(values), lecture_count))
        for values in (graph.texts[graph.get_node_slice(LECTURE)], graph.curriculum.lecture_anchors)
    )
    graph = replace(
        graph,
        types=assign_type_ranges({CONCEPT: 0, LECTURE: lecture_count, COURSE: 0}),
        texts=texts,
        curriculum=replace(graph.curriculum, lecture_anchors=anchors),
    )
    start = time.process_time()
    return len(build_passage_index(graph)), time.process_time() - start


def main() -> None:
    """Print the fastest of `--repeats` builds of each source, and the time to split."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--baseline", type=Path, required=True)
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[2])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--lectures", type=int, default=40_000)
    options = parser.parse_args()
    sources = [options.data / "exports" / name for name in SOURCES]
    for source in sources:
        runs = [
            (measure_build(options.baseline, source), measure_build(options.checkout, source))
            for _ in range(options.repeats)
        ]
        before, after = map(min, zip(*runs, strict=True))
        print(f"{source.name}: {before:.2f} s, {after:.2f} s ({after / before - 1:+.0%})")
    passage_count, seconds = measure_splitting(sources[0], options.lectures)
    print(f"{options.lectures:,} lectures, {passage_count:,} passages: {seconds:.2f} s")


if __name__ == "__main__":
    main()
