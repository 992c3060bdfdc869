"""``kg demo``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pipelines.cli.common import AsJson, Encoder, progress_bars


def demo(
    output: Annotated[Path, Option("--output", "-o", help="Output directory.")] = Path("kg-demo"),
    encoder: Encoder = None,
    as_json: AsJson = False,
    force: bool = False,
) -> None:
    """Run the full pipeline on a small sample catalogue.

    Example: kg demo -o my-demo
    """
    from pipelines.cli.demo_text import format_demo_json, format_demo_text
    from pipelines.demo import run_demo

    result = run_demo(output, encoder, progress_bars, force=force)
    print(format_demo_json(result) if as_json else format_demo_text(result))
