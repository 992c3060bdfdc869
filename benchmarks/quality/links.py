"""The filtered test MRR that each link model reaches with its default settings, and the time."""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import (
    KG,
    create_argument_parser,
    format_markdown_table,
    run_process,
    write_report,
)
from pipelines.build import build
from pipelines.evaluate.links import evaluate_links

CASES = {
    "fb15k-237": ["--method transe --no-text", "--no-text"],
    "wn18rr": ["--no-text", ""],
    "codex-s": [""],
}


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    rows, records = [], []
    for name in arguments.graphs:
        with tempfile.TemporaryDirectory() as directory:
            graph, table = Path(directory) / "graph.h5", Path(directory) / "table.h5"
            build(arguments.data / "triples" / name, graph)
            for options in CASES[name]:
                trained = run_process(
                    *KG, "pretrain", graph, "-o", table, "--json", *options.split(),
                    environment={"KG_CACHE_DIR": directory},
                )  # fmt: skip
                settings = json.loads(trained.stdout)["settings"]
                model, *_, baseline = evaluate_links(graph, table)
                label = settings["model"] + ", from text" * ("encoder" in settings)
                scores = [f"{model.metrics[key]:.3f}" for key in ("mrr", "hits@1", "hits@10")]
                rows.append([name, label, *scores, f"{trained.seconds:.0f}"])
                records.append({"graph": name, "settings": settings, "metrics": model.metrics})
                print(rows[-1], settings, flush=True)
            scores = [f"{baseline.metrics[key]:.3f}" for key in ("mrr", "hits@1", "hits@10")]
            rows.append([name, baseline.name, *scores, ""])
    header = ["graph", "model", "MRR", "hits@1", "hits@10", "seconds"]
    write_report(arguments.output / "link-quality", format_markdown_table(header, rows), records)


if __name__ == "__main__":
    main()
