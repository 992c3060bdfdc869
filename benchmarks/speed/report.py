"""How many planted faults ``kg report`` finds, and how soon its page is usable.

python -m benchmarks.speed.report GRAPH TABLE
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import sync_playwright

from kg.graph import COURSE, LECTURE, Graph, require_course_graph
from kg.table import EmbeddingTable
from kg.utils.arrays import Bools
from pipelines.inputs import resolve_graph, resolve_table
from pipelines.report.writer import write_report


def select_modules(graph: Graph, share: float) -> Bools:
    """Return the lectures of the module at the given relative position in each course."""
    curriculum = require_course_graph(graph).curriculum
    chosen = []
    for course in range(graph.count_nodes(COURSE)):
        modules = np.unique(curriculum.lecture_module[curriculum.lecture_course == course])
        chosen.append(modules[int(share * len(modules))])
    return np.isin(curriculum.lecture_module, chosen)


def move_lectures_last(
    graph: Graph, table: EmbeddingTable, moved: Bools
) -> tuple[Graph, EmbeddingTable]:
    """Return the graph and table with some lectures moved to the end of their courses."""
    curriculum, lectures = require_course_graph(graph).curriculum, graph.get_node_slice(LECTURE)
    order, nodes = np.lexsort((moved, curriculum.lecture_course)), np.arange(len(graph.ids))
    nodes[lectures] = order + lectures.start
    edges = graph.edges.copy()
    edges[:, [0, 2]] = np.argsort(nodes)[edges[:, [0, 2]]]
    ids, names, texts = (
        [selected[n] for n in nodes] for selected in (graph.ids, graph.names, graph.texts)
    )
    curriculum = replace(curriculum, lecture_module=curriculum.lecture_module[order])
    graph = replace(graph, ids=ids, names=names, texts=texts, edges=edges, curriculum=curriculum)
    vectors = table.vectors[nodes]
    return graph, replace(table, ids=ids, vectors=vectors, graph_fingerprint=graph.fingerprint)


def measure_load_seconds(page: Path) -> dict[str, float]:
    """Return the seconds until the search answers, and until the map is drawn."""
    seconds = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view in ("findings", "map"):
            tab, start = browser.new_page(), time.perf_counter()
            tab.goto(f"{page.as_uri()}#{view}")
            tab.locator("#search").fill("a")
            tab.wait_for_selector("[data-drawn]" if view == "map" else "#result-0")
            seconds[view] = round(time.perf_counter() - start, 2)
    return seconds


def find_early_uses(graph: Graph, table: EmbeddingTable, page: Path) -> list[dict[str, Any]]:
    """Return the report's findings of the kind "early use"."""
    return [one for one in write_report(graph, table, page).findings if one["kind"] == "early use"]


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("table")
    arguments = parser.parse_args()
    graph = resolve_graph(arguments.graph)
    table = resolve_table(arguments.table, graph)
    with tempfile.TemporaryDirectory() as directory:
        page = Path(directory, "report.html")
        print(
            write_report(graph, table, page).summary(),
            page.stat().st_size,
            measure_load_seconds(page),
        )
        for share in (0.1, 0.25, 0.5):
            moved = select_modules(graph, share)
            late = set(np.array(graph.ids[graph.get_node_slice(LECTURE)])[moved])
            results = find_early_uses(*move_lectures_last(graph, table, moved), page)
            courses = {one["course"] for one in results if one["taught_in"] in late}
            print(f"module at {share:.0%} moved last: seen in {len(courses)} courses")


if __name__ == "__main__":
    main()
