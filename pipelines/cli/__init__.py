"""The ``kg`` command."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer import Option

from kg import __version__
from kg.errors import InputError, TrainingError
from pipelines.cli import (
    build,
    demo,
    evaluate,
    export,
    predict,
    prerequisites,
    pretrain,
    recommend,
    report,
    search,
    serve,
    similar,
    update,
)
from pipelines.cli.common import format_option, progress_bars
from pipelines.cli.shared_options import Quiet, add_shared_options

_SIGINT_EXIT_STATUS = 130  # typer's exit status for Ctrl-C
_TYPER_OPTIONS: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
app = typer.Typer(pretty_exceptions_enable=False, **_TYPER_OPTIONS)
for command in (
    demo.demo,
    build.build,
    build.info,
    pretrain.pretrain,
    prerequisites.prerequisites,
    prerequisites.path,
    recommend.recommend,
    similar.similar,
    search.search,
    predict.predict,
    report.report,
    serve.serve,
    update.update,
    export.export,
):
    command_class = pretrain.PretrainCommand if command is pretrain.pretrain else None
    app.command(cls=command_class)(add_shared_options(command))
_evaluate_app = typer.Typer(
    help="Evaluate embedding tables against simple baselines.", **_TYPER_OPTIONS
)
for task in (evaluate.links, evaluate.update, evaluate.prerequisites, evaluate.recommend):
    _evaluate_app.command()(add_shared_options(task))
app.add_typer(_evaluate_app, name="evaluate")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"mooc-kg {__version__}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
    quiet: Quiet = False,
) -> None:
    """Turn a course catalogue into a knowledge graph and embeddings. Start with: kg demo"""
    progress_bars.quiet = quiet


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the CLI. Exit with status 2 on invalid input and 1 on failure, with a one-line error."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # escape characters that stdout cannot encode
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # avoids repeated cycle collection over a large catalogue's lists
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(arguments, prog_name="kg")
    except (InputError, TrainingError, OSError, MemoryError) as error:
        progress_bars.close()
        flags = [format_option(*item) for item in getattr(error, "options", {}).items()]
        hint = f" ({', '.join(flags)})" if flags else ""
        print(f"error: {str(error) or 'out of memory'}{hint}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as exit_request:
        if exit_request.code == _SIGINT_EXIT_STATUS:
            progress_bars.close()
            print("stopped", file=sys.stderr)
        raise
    sys.exit(0)
