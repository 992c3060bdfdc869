"""Resolve a user's id, name or alias to a node."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from kg.errors import InputError, UnknownNodeError
from kg.graph import CONCEPT, Graph
from kg.utils.text import normalize_name

QUALIFIER_PATTERN = re.compile(r"\s*[(（][^()（）]*[)）]$")  # as in "Work (physics)"
_MAX_LISTED_CANDIDATES = 8


class NodeFinder:
    """Finds nodes of `types` by exact id, or else by case-insensitive id, name or alias."""

    def __init__(
        self, graph: Graph, types: Sequence[str] | None = None, suggest_names: bool = True
    ) -> None:
        """With `suggest_names`, an error lists similar spellings, which scans every name."""
        self._graph, self.suggest_names = graph, suggest_names
        self._types = [name for name in types or graph.types if name in graph.types]
        self._type_description = " or ".join(types) if types else "node"
        self._nodes_by_id: dict[str, list[int]] = {}
        self._spelling_indexes: list[dict[str, list[int]]] = []
        for name in self._types:
            for node in graph.types[name]:
                self._nodes_by_id.setdefault(graph.ids[node], []).append(node)

    def __call__(self, query: str) -> int:
        """Return the one matching node, preferring a concept; ``type:id`` selects another type.

        Raises an `InputError` that lists candidates if `query` is unknown or ambiguous.
        """
        matches = self.find_matches(query)
        matches = [
            node for node in matches if node in self._graph.types.get(CONCEPT, ())
        ] or matches
        if len(matches) == 1:
            return matches[0]
        if matches:
            candidates = self.format_candidates(matches)
            raise InputError(f"{query!r} matches {len(matches):,} nodes. Use one of:{candidates}")
        message = f"There is no {self._type_description} {query!r}."
        if not self.suggest_names:
            raise UnknownNodeError(message)
        spellings = self._spelling_indexes[1] | self._spelling_indexes[0]
        close_spellings = get_close_matches(normalize_query(query), spellings, 5, cutoff=0.5)
        nodes = list(
            dict.fromkeys(node for spelling in close_spellings for node in spellings[spelling])
        )
        hint = (
            f"The nearest spellings are:{self.format_candidates(nodes)}"
            if nodes
            else "Check the spelling."
        )
        raise UnknownNodeError(f"{message} {hint}")

    def find_matches(self, query: str) -> list[int]:
        """Return every node that matches `query`."""
        node_type, _, unprefixed_query = query.partition(":")
        if (matches := self._match_query(query)) or node_type not in self._types:
            return matches
        return self._match_query(unprefixed_query, self._graph.types[node_type])

    def describe_ambiguities(self, queries: Iterable[str], source: str) -> list[str]:
        """Return a warning for each of `queries` that matches a concept and other nodes."""
        return [
            f"{source}: {query!r} is taken as the concept. It also fits:"
            + self.format_candidates([node for node in matches if node != self(query)])
            for query in dict.fromkeys(queries)
            if len(matches := self.find_matches(query)) > 1
        ]

    def _match_query(self, query: str, node_range: range | None = None) -> list[int]:
        def filter_nodes(nodes: list[int]) -> list[int]:
            return [
                node for node in dict.fromkeys(nodes) if node_range is None or node in node_range
            ]

        if matches := filter_nodes(self._nodes_by_id.get(query, [])):
            return matches
        self._spelling_indexes = self._spelling_indexes or self._build_spelling_indexes()
        named, aliased = (
            filter_nodes(index.get(normalize_query(query), [])) for index in self._spelling_indexes
        )
        is_concept = any(node in self._graph.types.get(CONCEPT, ()) for node in named)
        return named if is_concept else named + aliased

    def _build_spelling_indexes(self) -> list[dict[str, list[int]]]:
        """Build two indexes: of ids and names, and of aliases and unqualified names."""
        graph = self._graph
        by_name: dict[str, list[int]] = {}
        by_alias: dict[str, list[int]] = {}
        for node in (node for name in self._types for node in graph.types[name]):
            for spelling in set(map(normalize_query, (graph.ids[node], graph.names[node]))) - {""}:
                by_name.setdefault(spelling, []).append(node)
        if graph.curriculum and CONCEPT in self._types:
            for node, aliases in enumerate(graph.curriculum.concept_lists["aliases"]):
                for alias in (*aliases, QUALIFIER_PATTERN.sub("", graph.names[node])):
                    by_alias.setdefault(normalize_query(alias), []).append(node)
        return [by_name, by_alias]

    def format_candidates(self, nodes: list[int]) -> str:
        """Format `nodes` for a message, one to a line."""
        graph = self._graph
        lines = [
            f"\n  {graph.get_node_type(node)}:{graph.ids[node]}  {graph.names[node]}".rstrip()
            for node in nodes[:_MAX_LISTED_CANDIDATES]
        ]
        return "".join(lines) + "\n  ..." * (len(nodes) > _MAX_LISTED_CANDIDATES)


def normalize_query(query: str) -> str:
    """Return the key by which a user's spelling is compared with ids, names and aliases."""
    return normalize_name(query).replace("’", "'")
