"""``kg update``."""

import json

from pipelines.cli import formatting
from pipelines.cli.common import (
    AsJson,
    GraphFile,
    MovedEncoder,
    Output,
    Seed,
    TableFile,
    progress_bars,
)


def update(
    graph: GraphFile,
    table: TableFile,
    output: Output,
    encoder: MovedEncoder = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    force: bool = False,
) -> None:
    """Embed a rebuilt graph's new nodes and those whose text or edges changed; keep the rest.

    Example: kg update new-graph.h5 table.h5 -o new-table.h5
    """
    from pipelines.update import update

    changes = update(
        graph, table, output, encoder=encoder, seed=seed, force=force, progress=progress_bars
    ).changes
    print(json.dumps(changes, indent=2) if as_json else formatting.format_changes(changes))
