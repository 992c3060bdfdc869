"""``kg serve``."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from kg.errors import InputError
from pipelines.cli.common import GraphFile, MovedEncoder, TableFile, progress_bars

_REQUIRED_MODULES = ("fastapi", "httptools", "prometheus_client", "uvicorn")


def serve(
    graph: GraphFile,
    table: TableFile,
    host: Annotated[
        str, Option(help="Address to listen at. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="Port; 0 selects a free one.")] = 8000,
    corrections: Annotated[
        Path | None, Option(metavar="FILE", help="Save the review's corrections in this table.")
    ] = None,
    workers: Annotated[int, Option(min=1, max=256, help="Number of worker processes.")] = 1,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Read the token from here. Default: KG_TOKEN.")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Accept this name in the Host header. Repeatable."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="Accept requests from pages of this origin. Repeatable."),
    ] = None,
    poll_interval: Annotated[
        float,
        Option(min=0.01, max=86400, metavar="SECONDS", help="Time between checks for new files."),
    ] = 1.0,
    access_log: Annotated[
        bool, Option("--access-log", help="Log each request's route, status and duration.")
    ] = False,
    encoder: MovedEncoder = None,
) -> None:
    """Answer queries over HTTP, and switch to new files as they replace GRAPH and TABLE.

    Example: kg serve graph.h5 table.h5 --corrections corrections.csv
    """
    if missing := [name for name in _REQUIRED_MODULES if not find_spec(name)]:
        raise InputError(f"kg serve needs {missing[0]}. Run: pip install 'mooc-kg[serve]'")
    import secrets
    from dataclasses import replace

    from pipelines.server import runner
    from pipelines.server.settings import (
        TOKEN_VARIABLE,
        ServerSettings,
        normalize_host,
        normalize_origin,
        read_token,
    )

    host = f"[{host.strip('[]')}]" if ":" in host else host
    settings = ServerSettings(
        graph,
        table,
        host.lower(),
        corrections,
        read_token(token_file),
        tuple(map(normalize_host, allow_host or ())),
        tuple(map(normalize_origin, allow_origin or ())),
        encoder,
        poll_interval,
        access_log,
    )
    if not (settings.is_local or settings.token):
        raise InputError(
            "A --host or --allow-host other than loopback needs a token. "
            f"Set {TOKEN_VARIABLE}, or give --token-file."
        )
    displayed_token = "YOUR_TOKEN"  # a configured token is never printed
    if corrections and not settings.token:
        settings = replace(settings, token=(displayed_token := secrets.token_urlsafe(24)))
    progress_bars.quiet = True
    with runner.open_listener(host, port) as listener:
        url = f"http://{host}:{listener.getsockname()[1]}"
        lines = [f"Serving at {url}"]
        if corrections:
            lines.append(f"Review at {url}/#token={displayed_token}")
        runner.run_server(settings, listener, workers, "\n".join(lines))
