"""``kg serve`` over loopback: each query's throughput and latency, and file switches under load.

Requests name uniformly random nodes, and the server caches no response. The load generator is a
closed loop on keep-alive connections, and shares the machine's cores with the server.
"""

import argparse
import asyncio
import json
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import psutil

from benchmarks.harness import KG, format_markdown_table, write_report
from kg.graph import CourseGraph, require_course_graph
from kg.graph_file import load_graph, save_graph
from kg.table import load_table, save_table

HOST = "127.0.0.1"
QUERIES = ("similar", "path", "recommend", "search")
SWITCH_TIMEOUT_SECONDS = 1800


@dataclass
class LoadResult:
    """The latency of each request in seconds, and the number that did not get status 200."""

    latencies: list[float] = field(default_factory=list)
    failure_count: int = 0
    seconds: float = 0.0


@contextmanager
def start_server(*arguments: object, **options: Any) -> Iterator[tuple[subprocess.Popen[str], int]]:
    """Run ``kg serve`` on a free port, and yield its process and port once it is ready."""
    command = [*KG, "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            if not (process.stdout and (line := process.stdout.readline())):
                raise RuntimeError(f"kg serve exited with status {process.wait()}.")
            yield process, int(line.rpartition(":")[2])
        finally:
            process.terminate()


@asynccontextmanager
async def open_client(port: int) -> AsyncIterator[Callable[[str], Awaitable[tuple[int, bytes]]]]:
    """Yield a GET function on one connection. A client library would use most of a core."""
    reader, writer = await asyncio.open_connection(HOST, port)

    async def get_response(url: str) -> tuple[int, bytes]:
        writer.write(f"GET {url} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        length = int(head.partition(b"content-length:")[2].partition(b"\r")[0])
        return int(head[9:12]), await reader.readexactly(length)

    try:
        yield get_response
    finally:
        writer.close()


def sample_url(graph: CourseGraph, query: str, rng: random.Random) -> str:
    """Return a random request. A history is 10 consecutive lectures; a search, a concept's name."""
    concept, lecture = rng.choice(graph.concept_nodes), rng.choice(graph.lecture_nodes)
    node = rng.randrange(len(graph.ids))
    parameters = {
        "similar": {"node": f"{graph.get_node_type(node)}:{graph.ids[node]}"},
        "path": {"goal": f"concept:{graph.ids[concept]}"},
        "recommend": {"history": graph.ids[max(lecture - 9, graph.lecture_nodes[0]) : lecture + 1]},
        "search": {"q": f"how does {graph.names[concept]} work"},
    }
    return f"/v1/{query}?{urlencode(parameters[query], doseq=True)}"


async def generate_load(
    port: int, get_url: Callable[[], str], connection_count: int, until: Awaitable[None]
) -> LoadResult:
    """Send requests on each connection, one after the other, until `until` completes."""
    result, start, task = LoadResult(), time.perf_counter(), asyncio.ensure_future(until)

    async def run_connection() -> None:
        while not task.done():
            try:
                async with open_client(port) as get_response:
                    while not task.done():
                        url, sent = get_url(), time.perf_counter()
                        status = (await get_response(url))[0]
                        result.failure_count += status != 200
                        result.latencies.append(time.perf_counter() - sent)
            except OSError, EOFError:
                result.failure_count += 1
                await asyncio.sleep(0.01)

    await asyncio.gather(task, *(run_connection() for _ in range(connection_count)))
    result.seconds = time.perf_counter() - start
    return result


async def wait_for_loads(port: int, result: str, expected_count: int) -> None:
    """Wait until the workers have made `expected_count` loads in total with `result`."""
    async with asyncio.timeout(SWITCH_TIMEOUT_SECONDS), open_client(port) as get_response:
        line = f'kg_file_switches_total{{result="{result}"}} {expected_count}.0'.encode()
        while line not in (await get_response("/metrics"))[1]:
            await asyncio.sleep(0.1)


def write_versions(graph_path: Path, table_path: Path, directory: Path) -> list[tuple[Path, Path]]:
    """Return the files, and copies with one node renamed. Neither table fits the other graph."""
    graph, copies = load_graph(graph_path), (directory / "other.g.h5", directory / "other.t.h5")
    graph = replace(graph, names=[*graph.names[:-1], f"{graph.names[-1]} (revised)"])
    save_graph(graph, copies[0])
    save_table(replace(load_table(table_path), graph_fingerprint=graph.fingerprint), copies[1])
    return [(graph_path, table_path), copies]


async def switch_files(
    port: int,
    served: tuple[Path, Path],
    versions: list[tuple[Path, Path]],
    switch_count: int,
    worker_count: int,
) -> None:
    """Replace the graph and then the table, `switch_count` times; check that each is served."""
    fingerprints = []
    for index in range(1, switch_count + 1):
        # The new graph alone is refused, as the old table does not fit it.
        for source, target, result in zip(
            versions[index % 2], served, ("failed", "ok"), strict=True
        ):
            await asyncio.to_thread(shutil.copy, source, staged := target.with_suffix(".new"))
            staged.replace(target)
            await wait_for_loads(port, result, index * worker_count)
        async with open_client(port) as get_response:
            fingerprints.append(
                json.loads((await get_response("/healthz"))[1])["graph_fingerprint"]
            )
        if fingerprints[-1:] == fingerprints[-2:-1]:
            raise RuntimeError(f"Switch {index} left the graph's fingerprint unchanged.")


def measure_server(arguments: argparse.Namespace, directory: Path) -> Iterator[list[object]]:
    """Yield one row of the report for each query, and one for the switches."""
    graph, rng = require_course_graph(load_graph(arguments.graph)), random.Random(0)
    served = directory / "graph.h5", directory / "table.h5"
    for source, target in zip((arguments.graph, arguments.table), served, strict=True):
        shutil.copy(source, target)
    with start_server(*served, "--workers", arguments.workers, "--poll-interval", 0.2) as (
        process,
        port,
    ):

        def get_cpu_seconds() -> float:
            parent = psutil.Process(process.pid)
            return sum(sum(item.cpu_times()[:2]) for item in (parent, *parent.children()))

        def measure_load(name: str, queries: list[str], until: Awaitable[None]) -> list[object]:
            count = arguments.search_connections if name == "search" else arguments.connections
            cpu_seconds = get_cpu_seconds()
            result = asyncio.run(
                generate_load(
                    port, lambda: sample_url(graph, rng.choice(queries), rng), count, until
                )
            )
            total, cpu_seconds = len(result.latencies), get_cpu_seconds() - cpu_seconds
            percentiles = np.percentile(result.latencies, [50, 99, 100]) * 1000
            figures = total / result.seconds, *percentiles, 1000 * cpu_seconds / total
            return [name, count, total, result.failure_count, *(f"{x:.1f}" for x in figures)]

        # The server is ready with its first worker. Wait for the others to finish loading.
        previous_seconds = -1.0
        while (seconds := get_cpu_seconds()) - previous_seconds > 0.1:
            previous_seconds = seconds
            time.sleep(2)
        for query in arguments.queries:
            yield measure_load(query, [query], asyncio.sleep(arguments.seconds))
        if count := arguments.switches:
            versions = write_versions(arguments.graph, arguments.table, directory)
            switching = switch_files(port, served, versions, count, arguments.workers)
            yield measure_load(f"all, during {count} switches", arguments.queries, switching)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("results"))
    parser.add_argument("--queries", nargs="+", choices=QUERIES, default=QUERIES)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--search-connections", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=15, help="for each query")
    parser.add_argument("--switches", type=int, default=20)
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as directory:
        for row in measure_server(arguments, Path(directory)):
            print(*row, flush=True)
            rows.append(row)
    header = ["query", "connections", "requests", "failed", "requests/s", "p50 ms", "p99 ms"]
    table = format_markdown_table([*header, "max ms", "server CPU ms/request"], rows)
    write_report(arguments.output / "server", table, rows)


if __name__ == "__main__":
    main()
