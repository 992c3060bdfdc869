"""Unique node keys for formats that have a single namespace."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote


def expand_node_types(types: Mapping[str, range]) -> list[str]:
    """Return the type of each node."""
    return [name for name, nodes in types.items() for _ in nodes]


def build_node_keys(types: Mapping[str, range], ids: Sequence[str], forbidden: str) -> list[str]:
    """Return sanitized `ids`, all prefixed with ``type:`` if two types share an id."""
    if len(set(ids)) < len(ids):
        ids = [f"{name}:{id_}" for name, id_ in zip(expand_node_types(types), ids, strict=True)]
    return sanitize_names(ids, forbidden)


def sanitize_names(names: Sequence[str], forbidden: str) -> list[str]:
    """Replace the regex class `forbidden` with ``_``, or percent-encode it if names collide."""
    sanitized = [re.sub(f"[{forbidden}]", "_", name) for name in names]
    if len(set(sanitized)) == len(set(names)):
        return sanitized
    return [re.sub(f"[%{forbidden}]", lambda match: quote(match[0]), name) for name in names]
