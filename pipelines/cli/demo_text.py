"""Text and JSON output of ``kg demo``."""

import json
import shlex
from dataclasses import asdict
from textwrap import indent

from pipelines.cli.formatting import format_matches, format_path, format_results
from pipelines.demo import GOAL_CONCEPT, HISTORY, KNOWN_CONCEPTS, TOP_K, DemoResult


def format_demo_text(demo: DemoResult) -> str:
    """Return each query result under the command that reproduces it."""
    graph, table, catalogue = (
        shlex.quote(str(demo.directory / name)) for name in ("graph.h5", "table.h5", "catalogue")
    )
    files, concept = f"{graph} {table}", shlex.quote(GOAL_CONCEPT)
    counts = ", ".join(f"{len(nodes)} {name}s" for name, nodes in demo.graph.types.items())
    prerequisites = demo.prerequisites.select("prerequisite_name", "evidence").rows()
    sections = [
        (
            f'Closest to "{GOAL_CONCEPT}" (complexity level {demo.complexity:.2f}; 1 is basic)',
            f"similar {files} {concept} -k {TOP_K}",
            format_matches(demo.similar),
        ),
        (
            "What it needs, and why: its rows of",
            f"prerequisites {files}",
            "\n".join(f"{name}: {evidence}" for name, evidence in prerequisites),
        ),
        (
            f"A path to it, for someone who knows {' and '.join(KNOWN_CONCEPTS)}",
            f"path {files} {concept} --known {shlex.join(KNOWN_CONCEPTS)}",
            format_path(demo.path),
        ),
        (
            f"What to watch after {' and '.join(HISTORY)}",
            f"recommend {files} -k {TOP_K} --history {shlex.join(HISTORY)}",
            format_matches(demo.next_lectures),
        ),
    ]
    sections += [
        (
            "A score that shows that the job runs, not how good it is",
            f"evaluate {task} {files}",
            format_results(results),
        )
        for task, results in demo.scores.items()
    ]
    body = "\n\n".join(
        f"{title}\n  $ kg {command}\n{indent(output, '  ')}" for title, command, output in sections
    )
    return f"""
The sample catalogue has {counts}, and its graph {len(demo.graph.edges):,} edges.
A language model wrote it. Its prerequisites are model-labelled and its views are generated.

{body}

For your own courses (in a clone, run ". .venv/bin/activate" first):
  kg build {catalogue} -o my-graph.h5    # after putting your own tables there
  kg pretrain my-graph.h5 -o my-table.h5

{demo.report.summary()}
Open it in a browser: {demo.report.path.resolve().as_uri()}"""


def format_demo_json(demo: DemoResult) -> str:
    """Return the query results, each in the JSON format of its command."""
    records = {"similar": demo.similar, "path": demo.path, "recommend": demo.next_lectures}
    extras = {"prerequisites": demo.prerequisites.to_dicts(), "evaluate": demo.scores}
    return json.dumps(
        records | extras | {"report": str(demo.report.path)}, default=asdict, indent=2
    )
