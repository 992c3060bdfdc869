"""``kg evaluate``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pipelines.cli.common import (
    AsJson,
    GraphFile,
    MovedEncoder,
    Seed,
    TableArguments,
    TrainShare,
    print_results,
    progress_bars,
)


def links(
    graph: GraphFile,
    tables: TableArguments,
    split: Annotated[Literal["test", "valid"], Option(help="Edge split to rank.")] = "test",
    by_relation: Annotated[bool, Option("--by-relation", help="Show each relation's MRR.")] = False,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Evaluate link prediction with filtered MRR and hits@k, for the table alone and reranked.

    Example: kg evaluate links graph.h5 table.h5
    """
    from pipelines.evaluate.links import evaluate_links

    results = evaluate_links(graph, tables, split=split, device=device)
    print_results(results, as_json, with_breakdown=by_relation)


def update(
    graph: GraphFile,
    table: Annotated[Path, Argument(metavar="TABLE", help="Link model from before kg update.")],
    split: Annotated[Literal["test", "valid"], Option(help="Edge split to rank.")] = "test",
    encoder: MovedEncoder = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Evaluate link prediction for the nodes that kg update would add, on their held-out edges.

    Example: kg evaluate update new-graph.h5 table.h5
    """
    from pipelines.evaluate.update import evaluate_update

    results = evaluate_update(
        graph, table, split=split, encoder=encoder, seed=seed, progress=progress_bars
    )
    print_results(results, as_json, with_breakdown=True)


def prerequisites(
    graph: GraphFile,
    tables: TableArguments,
    labels: Annotated[
        Path | None, Option(help="Labelled concept pairs. Default: the graph's labels.")
    ] = None,
    split: Annotated[
        Literal["pairs", "concepts", "disjoint"],
        Option(help="Test on random pairs, or on pairs with one or with two unseen concepts."),
    ] = "pairs",
    train_labels: Annotated[
        list[Path] | None, Option(help="Train on another domain's labels (transfer). Repeatable.")
    ] = None,
    model: Annotated[
        Literal["siamese", "linear", "default", "label-free", "afs-mfs"],
        Option(help="A classifier head, a model of kg prerequisites, or AFs+MFs."),
    ] = "siamese",
    encoder: Annotated[
        str | None, Option(help="Text encoder for afs-mfs. Default: BERT-base.")
    ] = None,
    expand: Annotated[
        bool, Option("--expand", help="Augment the training labels with implied pairs.")
    ] = False,
    repeats: Annotated[int, Option(min=1, help="Number of cross-validation repetitions.")] = 1,
    train_share: TrainShare = 1.0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Cross-validate prerequisite prediction.

    Example: kg evaluate prerequisites graph.h5 table.h5 --labels pairs.csv
    """
    from pipelines.evaluate.prerequisites import evaluate_prerequisites

    results = evaluate_prerequisites(
        graph,
        tables,
        labels=labels,
        split=split,
        model=model,
        encoder=encoder,
        expand=expand,
        train_labels=train_labels or (),
        repeats=repeats,
        train_share=train_share,
        seed=seed,
        progress=progress_bars,
    )
    print_results(results, as_json)


def recommend(
    graph: GraphFile,
    tables: TableArguments,
    repeats: Annotated[int, Option(min=1, help="Number of random learner splits.")] = 5,
    train_share: TrainShare = 1.0,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Evaluate next-lecture prediction on held-out learners.

    Example: kg evaluate recommend graph.h5 table.h5
    """
    from pipelines.evaluate.recommend import evaluate_recommend

    results = evaluate_recommend(
        graph, tables, repeats=repeats, train_share=train_share, seed=seed, progress=progress_bars
    )
    print_results(results, as_json, with_breakdown=True)
