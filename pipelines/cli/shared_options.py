"""``--config``, ``--quiet`` and ``--force``, which every command takes."""

import inspect
import tomllib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from kg.errors import InputError
from pipelines.cli.common import progress_bars

Quiet = Annotated[bool, Option("--quiet", "-q", help="Hide progress bars.")]
Force = Annotated[
    bool,
    Option("--force", help="Overwrite an output that was edited, or is of another kind."),
]


def add_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` with the shared options. It receives `force` if it has that parameter."""
    signature = inspect.signature(command)

    @wraps(command)
    def run_command(config: Path | None, quiet: bool, force: bool, **arguments: Any) -> None:
        progress_bars.quiet = progress_bars.quiet or quiet
        if (output := arguments.get("output")) and Path(output).is_file():
            from kg.io.atomic import check_output

            check_output(output, [*_collect_path_arguments(arguments), *filter(None, [config])])
        command(**arguments, **({"force": force} if "force" in signature.parameters else {}))

    config_option = Option(
        metavar="FILE",
        is_eager=True,
        callback=_load_config_defaults,
        help="Read options from a TOML file; for pretrain, also from an embedding table.",
    )
    shared = {
        "config": (Annotated[Path | None, config_option], None),
        "quiet": (Quiet, False),
        "force": (Force, False),
    }
    parameters = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default
        )
        for name, (annotation, default) in shared.items()
    ]
    command_parameters = [
        parameter for name, parameter in signature.parameters.items() if name not in shared
    ]
    full_signature = signature.replace(parameters=[*command_parameters, *parameters])
    run_command.__annotations__ = {
        name: parameter.annotation for name, parameter in full_signature.parameters.items()
    }
    run_command.__signature__ = full_signature  # type: ignore[attr-defined]
    return run_command


def _collect_path_arguments(arguments: dict[str, Any]) -> list[Path]:
    """Return the paths that a command reads, except `sources`, which the build checks itself."""
    values = [value for name, value in arguments.items() if name not in ("output", "sources")]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    encoder_paths = [Path(name)] if (name := arguments.get("encoder")) else []
    return [path for path in items if isinstance(path, Path)] + encoder_paths


def _load_config_defaults(context: Context, path: Path | None) -> Path | None:
    """Load the settings in `path` as defaults, which command-line options override."""
    if path is None or context.resilient_parsing:
        return path
    import h5py

    command_path = context.command_path.split()[1:]
    if command_path == ["pretrain"] and h5py.is_hdf5(path):
        from pipelines.pretrain import recorded_options

        context.default_map = recorded_options(path)
        return path
    options = {
        flag.lstrip("-"): option
        for option in context.command.params
        for flag in option.opts
        if flag.startswith("-")
    }
    root: Any = context.find_root().command
    context.default_map, commands = {}, list(root.commands)
    for key, value in _read_config_section(path, command_path, commands).items():
        if not (option := options.get(key.replace("_", "-"))):
            raise InputError(
                f"{path}: kg {' '.join(command_path)} has no option {key!r}. See its --help."
            )
        needs_list = option.multiple and not isinstance(value, list)
        context.default_map[str(option.name)] = [value] if needs_list else value
    return path


def _read_config_section(
    path: Path, command_path: list[str], commands: list[str]
) -> dict[str, Any]:
    """Return the top-level keys, overridden by ``[command]`` and then ``[command.task]``."""
    from kg.io.files import read_text

    try:
        tables = [tomllib.loads(read_text(path))]
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML ({error}). Write lines like: seed = 1") from error
    for name, value in tables[0].items():
        if isinstance(value, dict) and name not in commands:
            raise InputError(
                f"{path}: no command matches section [{name}]. Use one like [pretrain]."
            )
    for command_name in command_path:
        section = tables[-1].get(command_name)
        tables.append(section if isinstance(section, dict) else {})
    return {k: v for table in tables for k, v in table.items() if not isinstance(v, dict)}
