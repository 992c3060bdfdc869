"""The filtered test MRR that several ranks reach, beside one process's. Each has one thread."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import (
    create_argument_parser,
    format_markdown_table,
    format_median_range,
    run_process,
    write_report,
)
from pipelines import pretrain
from pipelines.build import build
from pipelines.evaluate.links import evaluate_links

CASES = {
    "codex-s": ("triples/codex-s", "--no-text --dim 128"),
    "fb15k-237": ("triples/fb15k-237", "--no-text --method transe --dim 128 --epochs 5"),
    "wn18rr": ("triples/wn18rr", "--no-text --dim 128 --epochs 20"),
    "openstax": ("openstax", "--edges train"),
}


def build_launch_command(ranks: int) -> list[object]:
    """Return the command that runs ``kg pretrain`` on `ranks` local processes."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", ranks]
    return [sys.executable, *(torchrun if ranks > 1 else ()), pretrain.__file__]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--graphs", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--ranks", nargs="+", type=int, default=[1, 2, 4])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    rows, records = [], []
    for name in arguments.graphs:
        source, options = CASES[name]
        with tempfile.TemporaryDirectory() as directory:
            graph, table = Path(directory) / "graph.h5", Path(directory) / "table.h5"
            build(arguments.data / source, graph)
            pretrain.pretrain(graph, epochs=0, text="--no-text" not in options)  # fills the cache
            for ranks in arguments.ranks:
                scores, seconds = [], []
                for seed in range(arguments.seeds):
                    trained = run_process(
                        *build_launch_command(ranks), graph, "-o", table, "--device", "cpu",
                        "--seed", seed, "--no-rerank", *options.split(),
                        environment={"OMP_NUM_THREADS": "1"},
                    )  # fmt: skip
                    model, *_, baseline = evaluate_links(graph, table)
                    scores.append(model.metrics["mrr"])
                    seconds.append(trained.seconds)
                records.append({"graph": name, "ranks": ranks, "mrr": scores, "seconds": seconds})
                rows.append(
                    [
                        name,
                        options,
                        ranks,
                        format_median_range(scores, ".3f"),
                        format_median_range(seconds, ".0f"),
                    ]
                )
                print(rows[-1], flush=True)
            rows.append([name, baseline.name, "", f"{baseline.metrics['mrr']:.3f}", ""])
    header = ["graph", "options", "ranks", "MRR", "seconds"]
    write_report(arguments.output / "ranks", format_markdown_table(header, rows), records)


if __name__ == "__main__":
    main()
