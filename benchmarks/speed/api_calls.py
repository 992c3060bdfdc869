"""Times the Python API in one process, on the files and caches that the commands left."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mooc_kg
from benchmarks.speed.workloads import Workload


def main(directory: Path) -> None:
    workload, seconds = Workload.read(directory), {}

    def time_call(label: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        started = time.perf_counter()
        result = method(*arguments, **options)
        seconds[label] = [time.perf_counter() - started]
        return result

    def time_twice(method: Callable[..., Any], queries: list[Any]) -> None:
        for turn, query in zip(("first", "later"), queries, strict=False):
            time_call(f"{method.__name__}, {turn}", method, query)

    model = time_call("load", lambda: mooc_kg.load(directory / "graph.h5", directory / "table.h5"))
    time_call("nodes", model.nodes)
    time_call("vectors", model.vectors)
    time_twice(model.similar, workload.lectures)
    time_call("similar, every lecture", model.similar, type="lecture")
    time_twice(model.search, ["how do plants grow", "what is a proof"])
    if workload.concepts:
        time_call("prerequisites", model.prerequisites, [])
    time_twice(model.path, workload.concepts)
    time_twice(model.recommend, workload.lectures)
    time_call("report", model.report, directory / "report.html")
    time_call("update", model.update, workload.later_graph)
    time_call("to_pyg", model.to_pyg)
    time_call("to_networkx", model.to_networkx)
    del model
    graph = time_call("build", lambda: mooc_kg.build(workload.source))
    time_call("pretrain, full cache", lambda: mooc_kg.pretrain(graph))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
