"""Exceptions that the command line reports as one message, without a traceback."""

from collections.abc import Mapping


class InputError(Exception):
    """An input file or parameter is invalid. The message gives location, cause and remedy."""

    def __init__(self, *args: object, options: Mapping[str, object] | None = None) -> None:
        """`options` holds the keyword arguments that the remedy refers to, with example values."""
        super().__init__(*args)
        self.options = options or {}


class UnknownNodeError(InputError):
    """No node has the id or name that a query gives."""


class WriteError(OSError):
    """A file could not be written. The message names it."""


class TrainingError(Exception):
    """Training diverged, or produced no usable embeddings."""
