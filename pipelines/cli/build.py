"""``kg build`` and ``kg info``."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pipelines.cli.common import AsJson, Output, Seed, print_summary, progress_bars


def build(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Directories, archives or files.")
    ],
    output: Output,
    implicit: Annotated[
        Literal["rarity", "count"],
        Option(help="Implicit edge weighting: IDF-weighted cosine, or shared neighbor count."),
    ] = "rarity",
    min_shared: Annotated[
        int, Option(min=1, help="Minimum shared neighbors of an implicit edge.")
    ] = 1,
    max_degree: Annotated[
        int, Option(min=1, help="Maximum implicit edges per node (rarity).")
    ] = 20,
    field: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Read only this field of MOOCCube. Repeatable."),
    ] = None,
    include: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Read a skipped file or lecture. Repeatable."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Skip a file, module or lecture. Repeatable."),
    ] = None,
    mine: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Maximum concepts to mine if none are listed; 0 disables."),
    ] = None,
    corrections: Annotated[
        Path | None,
        Option(metavar="FILE", help="Apply this table of action, subject and object."),
    ] = None,
    ontology: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Add a subject file to the ontology. Repeatable."),
    ] = None,
    no_ontology: Annotated[
        bool, Option("--no-ontology", help="Leave out the built-in ontology.")
    ] = False,
    wikipedia: Annotated[
        str | None, Option(metavar="API_URL", help="Enrich the concepts from this MediaWiki API.")
    ] = None,
    contact: Annotated[
        str, Option(metavar="EMAIL_OR_URL", help="Contact address sent to the wiki's API.")
    ] = "",
    translate_to: Annotated[
        str | None,
        Option(metavar="API_URL", help="Translate concepts and labels into this wiki's language."),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    force: bool = False,
) -> None:
    """Build a graph from course exports, captions, tables, a Wikipedia dump, or triples.

    Example: kg build my-catalogue/ -o graph.h5
    """
    from kg.graph import ImplicitRule
    from pipelines.build import build

    build(
        sources,
        output,
        implicit=ImplicitRule(implicit, min_shared, max_degree),
        seed=seed,
        fields=field or (),
        include=include or (),
        exclude=exclude or (),
        mine=mine,
        corrections=corrections,
        ontology=ontology or (),
        builtin_ontology=not no_ontology,
        wikipedia=wikipedia,
        contact=contact,
        translate_to=translate_to,
        force=force,
        progress=progress_bars,
    )
    info(output, as_json)


def info(file: Annotated[Path, Argument(metavar="FILE")], as_json: AsJson = False) -> None:
    """Show the contents and warnings of a graph or an embedding table.

    Example: kg info graph.h5
    """
    from pipelines.info import summarize_file

    summary = summarize_file(file)
    if not as_json:
        for source in summary.pop("read", ()):
            print(f"read {source}")
    print_summary(summary, as_json)
