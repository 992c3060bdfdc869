"""Refuse to replace a file unless it is an unedited output of the same kind.

Graphs and tables carry their kind and a checksum. For any other kind of output, a manifest
``.kg-<kind>.json`` in its directory maps file names to SHA-256 digests.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from kg.errors import InputError
from kg.io.atomic import (
    StagingDirectory,
    check_output,
    list_files,
    write_atomically,
    write_directory_atomically,
)
from kg.io.checksum import HDF5_SIGNATURE
from kg.io.files import PathLike
from kg.io.scratch import lock_directory

_HDF5_KINDS = ("graph", "table")


@dataclass(frozen=True)
class OutputGuard:
    """Checks and writes outputs of one `kind`. With `force`, only inputs are protected."""

    kind: str
    force: bool = False

    def check_file(self, output: PathLike, inputs: Iterable[PathLike] = ()) -> None:
        """Raise InputError before any work is done, if `output` is known not to be replaceable.

        A file that no manifest lists is decided by `write_file`, as it may equal the new result.
        """
        check_output(output, inputs)
        path = Path(output).resolve()
        if self.force or not _has_content(path):
            return
        with path.open("rb") as stream:
            is_hdf5 = stream.read(len(HDF5_SIGNATURE)) == HDF5_SIGNATURE
        if self.kind in _HDF5_KINDS:
            if not is_hdf5 or _read_unedited_kind(path) != self.kind:
                self._reject_output(output)
        elif is_hdf5 or (path.name in self.read_manifest(path.parent) and not self.owns_file(path)):
            self._reject_output(output)

    @contextmanager
    def write_file(self, output: PathLike) -> Iterator[Path]:
        """Yield a temporary path that replaces `output` if the block succeeds."""
        path = Path(output).resolve()
        with write_atomically(output) as temporary_path:
            yield temporary_path
            digests = {path.name: _compute_digest(temporary_path)}
            with lock_directory(path.parent):
                manifest = self._update_manifest(path.parent, digests)
                temporary_manifest = temporary_path.with_name("manifest")
                temporary_manifest.write_text(manifest, encoding="utf-8")
                temporary_manifest.replace(self._get_manifest_path(path.parent))

    @contextmanager
    def write_directory(
        self, output: Path, inputs: Iterable[PathLike] = (), key: str = ""
    ) -> Iterator[StagingDirectory]:
        """Yield a staging directory whose files move into `output` if the block succeeds."""
        inputs = list(inputs)
        with write_directory_atomically(output, inputs, key) as staging:
            yield staging
            digests = {
                name.as_posix(): _compute_digest(staging.path / name)
                for name in list_files(staging.path)
            }
            for name in (*digests, *staging.obsolete):
                check_output(output / name, inputs)
            manifest = self._update_manifest(output, digests, staging.obsolete)
            self._get_manifest_path(staging.path).write_text(manifest, encoding="utf-8")

    def owns_file(self, path: Path) -> bool:
        """Return whether `path` is an unedited output of this kind."""
        digests = self.read_manifest(path.parent).get(path.name)
        return digests is not None and _compute_digest(path) in digests.split()

    def read_manifest(self, directory: Path) -> dict[str, str]:
        """Return the space-separated digests of each file name; empty if missing or damaged."""
        with suppress(OSError, ValueError, AttributeError, RecursionError):
            manifest = json.loads(self._get_manifest_path(directory).read_bytes())
            return {name: str(digests) for name, digests in manifest.items()}
        return {}

    def _update_manifest(
        self, directory: Path, new_digests: Mapping[str, str], obsolete: Iterable[str] = ()
    ) -> str:
        """Return the manifest's next JSON, after checking each file that is replaced or removed."""
        previous = self.read_manifest(directory)
        manifest = {name: value for name, value in previous.items() if (directory / name).exists()}
        manifest |= new_digests
        for name in (*new_digests, *obsolete):
            if _has_content(path := directory / name):
                digest = _compute_digest(path)
                if digest == new_digests.get(name):
                    continue
                if digest in previous.get(name, "").split():
                    # A kill may fall between writing the manifest and replacing the file.
                    manifest[name] = f"{new_digests.get(name, '')} {digest}".lstrip()
                elif not self.force:
                    self._reject_output(path)
        return json.dumps(manifest, indent=2)

    def _get_manifest_path(self, directory: Path) -> Path:
        return directory / f".kg-{self.kind}.json"

    def _reject_output(self, path: PathLike) -> NoReturn:
        raise InputError(
            f"{path}: was edited, or is not an earlier {self.kind} output, so nothing is written. "
            "Choose another output path, or set the force option to replace it.",
            options={"force": True},
        )


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _read_unedited_kind(path: Path) -> str | None:
    """Return the kind of a graph or table whose checksum matches, and otherwise None."""
    from kg.io.hdf5 import open_for_reading

    with suppress(InputError), open_for_reading(path) as file:
        return file.attrs["kind"] if file.has_checksum else None
    return None


def _compute_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
