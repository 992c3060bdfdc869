"""``kg pretrain``. Its hyperparameter options are generated from the methods' configs."""

import inspect
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option, Typer
from typer.core import TyperCommand
from typer.main import get_command

from kg.errors import InputError
from pipelines.cli.common import (
    AsJson,
    GraphFile,
    Output,
    Seed,
    format_option,
    print_summary,
    progress_bars,
)

if TYPE_CHECKING:
    from encoders.options import Hyperparameter


class PretrainCommand(TyperCommand):
    """Adds the methods' options on first use, so that other commands import no method."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._static_params = vars(self).pop("params")

    @cached_property
    def params(self) -> list[Any]:  # type: ignore[override]
        """The graph and the output, the methods' options, and then the other options."""
        from encoders.registry import METHODS, collect_all_options

        def declare_options() -> None: ...

        method_option = Option(help=f"One of {', '.join(METHODS)}.")
        parameters = [_create_parameter("method", str, method_option)] + [
            _create_parameter(name, option.value_type, _create_option(name, option))
            for name, option in collect_all_options().items()
        ]
        declare_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        app = Typer(add_completion=False)
        app.command()(declare_options)
        return [*self._static_params[:2], *get_command(app).params, *self._static_params[2:]]


def pretrain(
    graph: GraphFile,
    output: Output,
    edges: Annotated[
        Literal["train", "all"] | None,
        Option(
            help="train excludes the held-out edges; all trains on them from the start. By "
            "default, link models rank the splits that kg build drew, then fine-tune on them."
        ),
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = "auto",
    tensorboard: Annotated[
        Path | None,
        Option(metavar="DIR", help="Log a link model's loss and validation MRR for TensorBoard."),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    force: bool = False,
    **method_options: Any,
) -> None:
    """Embed every node of a graph. Omitted hyperparameters are selected for the graph.

    Example: kg pretrain graph.h5 -o table.h5
    """
    from encoders import distributed
    from encoders.options import OptionError
    from encoders.registry import collect_all_options, load_method
    from pipelines.info import describe_table
    from pipelines.pretrain import pretrain

    method = method_options["method"]
    values = {name: method_options[name] for name in collect_all_options()}  # in a fixed order
    with distributed.joined(device):
        distributed.require_equal_across_ranks({"--method": method})
        if is_follower := distributed.get_rank() > 0:
            if method and not load_method(method).is_distributed:
                return
            progress_bars.quiet = True
            warnings.simplefilter("ignore")
        try:
            table = pretrain(
                graph,
                output,
                method=method,
                edges=edges,
                seed=seed,
                device=device,
                force=force,
                progress=progress_bars,
                tensorboard=tensorboard,
                **{name: value for name, value in values.items() if value is not None},
            )
        except OptionError as error:
            name, problem = error.args
            raise InputError(f"{format_option(name)} {problem}") from error
    if not is_follower:
        print_summary(describe_table(table, output), as_json)


def _create_option(name: str, option: Hyperparameter) -> Any:
    flags = [f"{format_option(name)}/--{option.negative_name}"] if option.negative_name else []
    return Option(*flags, help=option.help, metavar=option.metavar)


def _create_parameter(name: str, value_type: Any, option: Any) -> inspect.Parameter:
    """Create a typer parameter that is None unless the user sets it."""
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


# typer cannot parse **method_options, which `PretrainCommand` fills.
*_static_parameters, _ = inspect.signature(pretrain).parameters.values()
pretrain.__signature__ = inspect.Signature(_static_parameters)  # type: ignore[attr-defined]
