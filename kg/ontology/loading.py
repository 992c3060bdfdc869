"""Load the built-in and the user's subjects, through a disk cache of the compiled ontology."""

from collections.abc import Sequence
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from kg import __version__
from kg.errors import InputError
from kg.graph import OntologySelection
from kg.io.cache import ArrayCache
from kg.io.files import PathLike, read_text
from kg.ontology.model import Ontology
from kg.ontology.spellings import SpellingIndex
from kg.utils.text import normalize_name

SUBJECT_DIRECTORY = Path(__file__).with_name("subjects")
_CACHE_VERSION = 1  # incremented when the same files compile to other arrays
_MAX_CHARACTERS = 50_000_000
_SPELLING_FIELDS = [field.name for field in fields(SpellingIndex)]
_STRING_FIELDS = [field.name for field in fields(Ontology) if field.type == list[str]]
_ARRAY_FIELDS = [
    field.name
    for field in fields(Ontology)
    if field.name not in (*_STRING_FIELDS, "spellings", "digest")
]


def read_ontology_files(paths: Sequence[PathLike], has_builtin: bool = True) -> OntologySelection:
    """Read a user's subject files. Raises InputError if they do not form a valid ontology."""
    files: dict[str, tuple[str, str]] = {}
    for path in map(Path, paths):
        file = path.name, read_text(path)
        if len(file[1]) > _MAX_CHARACTERS:
            raise InputError(f"{path}: has more than {_MAX_CHARACTERS:,} characters. Split it.")
        if files.setdefault(key := _get_subject_key(path.name), file) != file:
            raise InputError(f"{path}: another ontology file is named {key!r} too. Rename one.")
    selection = OntologySelection(has_builtin, tuple(files.values()))
    if files:
        load_ontology(selection)
    return selection


def _get_subject_key(file_name: str) -> str:
    """Return the key of the subject in `file_name`: its lower-case stem."""
    return normalize_name(Path(file_name).stem)


def compute_ontology_digest(selection: OntologySelection) -> str:
    """Hash the content of the selected files, without parsing them."""
    digest = xxhash.xxh3_128(repr(selection).encode(errors="replace"))
    for path in _list_builtin_files(selection):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


@lru_cache(4)
def load_ontology(selection: OntologySelection) -> Ontology:
    """Return the selected ontology, which may be empty. Raises InputError if it is invalid."""
    digest = compute_ontology_digest(selection)
    cache = ArrayCache("ontology", f"{__version__} {_CACHE_VERSION}")
    keys = {name: f"{digest} {name}" for name in _STRING_FIELDS + _ARRAY_FIELDS + _SPELLING_FIELDS}
    if len(entries := cache.get(keys.values())) == len(keys):
        values: dict[str, Any] = {name: entries[key] for name, key in keys.items()}
        values |= {name: str(values[name], "utf-8").split("\0")[:-1] for name in _STRING_FIELDS}
        spellings = SpellingIndex(*map(values.pop, _SPELLING_FIELDS))
        return Ontology(**values, spellings=spellings, digest=digest)
    ontology = _compile_selection(selection, digest)
    values = vars(ontology) | vars(ontology.spellings)
    for name in _STRING_FIELDS:
        values[name] = np.frombuffer("\0".join([*values[name], ""]).encode(), np.uint8)
    cache.put({key: values[name] for name, key in keys.items()})
    return ontology


def _compile_selection(selection: OntologySelection, digest: str) -> Ontology:
    from kg.ontology.compiler import compile_ontology
    from kg.ontology.parser import parse_subject

    builtin = [
        parse_subject(path.stem, path.read_text("utf-8"), path.name)
        for path in _list_builtin_files(selection)
    ]
    custom = [parse_subject(_get_subject_key(name), text, name) for name, text in selection.files]
    return compile_ontology(builtin, custom, digest)


def _list_builtin_files(selection: OntologySelection) -> list[Path]:
    return sorted(SUBJECT_DIRECTORY.glob("*.txt")) if selection.has_builtin else []
