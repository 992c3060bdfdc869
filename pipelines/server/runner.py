"""Run the application under uvicorn, in one process or several."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

import uvicorn
from fastapi import FastAPI
from filelock import FileLock
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from kg.errors import InputError
from kg.utils.parallel import get_core_count
from pipelines.context import QueryContext
from pipelines.server.app import create_app
from pipelines.server.settings import MAX_HEADER_BYTES, METRICS_DIRECTORY_VARIABLE, ServerSettings
from pipelines.server.state import logger

_UVICORN_OPTIONS: dict[str, Any] = {
    "factory": True,
    "access_log": False,  # it would log the query string, which holds a learner's history
    "ws": "none",  # likewise for a WebSocket handshake
    "lifespan": "off",
    "proxy_headers": False,
    "server_header": False,
    "timeout_keep_alive": 75,  # above the 60 s for which proxies keep an idle connection
    "timeout_graceful_shutdown": 30,
    "timeout_worker_healthcheck": 120,  # loading large files can hold the GIL for seconds
}
_RETRY_SECONDS = 5
# While new files load, a query waits this long for the GIL after each numpy call.
_GIL_SWITCH_SECONDS = 0.0005


class BoundedHeaderProtocol(HttpToolsProtocol):
    """Closes a connection whose request line and headers exceed a limit, which httptools lacks."""

    _header_bytes: int | None = 0  # None while a body is being read

    def data_received(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view and not self.transport.is_closing():
            size = len(view)
            if self._header_bytes is not None:
                if not (size := min(size, MAX_HEADER_BYTES - self._header_bytes)):
                    self.send_400_response(f"The URL and headers exceed {MAX_HEADER_BYTES} bytes.")
                    return
                self._header_bytes += size
            super().data_received(view[:size])
            view = view[size:]

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()


def open_listener(host: str, port: int) -> socket.socket:
    """Return a socket that listens at `host` and `port`; port 0 selects a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen at {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(
    settings: ServerSettings, listener: socket.socket, worker_count: int, ready_message: str
) -> None:
    """Serve until SIGINT or SIGTERM. `ready_message` is printed once requests are answered."""

    def create_config(factory: Callable[[], FastAPI]) -> uvicorn.Config:
        return uvicorn.Config(
            factory, http=BoundedHeaderProtocol, workers=worker_count, **_UVICORN_OPTIONS
        )

    if worker_count == 1:
        app: FastAPI
        config = create_config(lambda: app)  # this configures the log, which loading uses
        app = create_app(settings)
        _start_watcher(app, nullcontext())
        print(ready_message, flush=True)
        uvicorn.Server(config).run([listener])
        return
    QueryContext(settings.graph, settings.table)  # invalid files fail here, with one message
    gc.collect()
    with tempfile.TemporaryDirectory(prefix="kg-serve-") as directory:
        os.environ[METRICS_DIRECTORY_VARIABLE] = directory
        os.environ["OMP_NUM_THREADS"] = str(get_core_count(worker_count))
        factory = partial(_create_worker_app, settings, Path(directory), ready_message)
        Multiprocess(create_config(factory), [listener]).run()


def _create_worker_app(settings: ServerSettings, directory: Path, ready_message: str) -> FastAPI:
    """Create the application in a worker process.

    Workers load one at a time: the first fills the disk caches, and the others keep serving.
    """
    Thread(target=_exit_with_parent, daemon=True).start()
    lock = FileLock(directory / "load.lock")
    with _restore_default_signals():
        while True:
            try:
                with lock:
                    app = create_app(settings)
                break
            except InputError as error:  # a restarted worker can meet half-replaced files
                logger.warning("This worker waits for valid files: %s", error)
                time.sleep(_RETRY_SECONDS)
    _start_watcher(app, lock)
    with suppress(FileExistsError):
        (directory / "ready").touch(exist_ok=False)
        print(ready_message, flush=True)
    return app


@contextmanager
def _restore_default_signals() -> Iterator[None]:
    """Let SIGINT and SIGTERM end the process at once; uvicorn defers them until it has started."""
    handlers = {
        number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _exit_with_parent() -> None:
    """Stop this worker if its supervisor is killed, so that it does not keep the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)


def _start_watcher(app: FastAPI, lock: AbstractContextManager[object]) -> None:
    def watch_files() -> None:
        while True:
            time.sleep(app.state.settings.poll_interval)
            if (has_succeeded := app.state.loader.poll_files(lock)) is not None:
                app.state.metrics.record_switch(has_succeeded)
                time.sleep(app.state.settings.poll_interval)  # requests release the old state
                _freeze_live_objects()

    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    _freeze_live_objects()
    Thread(target=watch_files, daemon=True).start()


def _freeze_live_objects() -> None:
    """Free replaced states, and exempt the current one from collections that stall requests."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()
