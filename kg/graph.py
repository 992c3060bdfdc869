"""The in-memory knowledge graph. Nodes are numbered from 0, contiguously by type."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from kg.correction_rows import CorrectionRecord
from kg.errors import InputError
from kg.utils.arrays import Floats, Ints, compute_offsets
from kg.views import Views

CONCEPT, LECTURE, COURSE = "concept", "lecture", "course"
CATALOGUE_RELATIONS = (
    "lecture-concept",
    "course-concept",
    "concept-concept",
    "lecture-lecture",
    "course-course",
)
TAGGED = 0  # the relation index of lecture-concept
EXPLICIT, IMPLICIT = (0, 1), (2, 3, 4)


class Split(IntEnum):
    """The link-prediction split of an edge."""

    TRAIN = 0
    VALID = 1
    TEST = 2


HELD_OUT_SPLITS = (Split.VALID, Split.TEST)


@dataclass(frozen=True)
class ImplicitRule:
    """The rule that joins nodes of one type by their shared neighbors."""

    weighting: Literal["rarity", "count"] = "rarity"
    min_shared: int = 1
    max_degree: int = 20


@dataclass(frozen=True)
class OntologySelection:
    """Whether the built-in ontology is used, and the name and content of a user's subject files."""

    has_builtin: bool = True
    files: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Curriculum:
    """The data of a catalogue other than nodes and edges.

    Lectures are sorted by course, then in teaching order. Arrays hold indices within a node type.
    """

    lecture_course: Ints
    lecture_module: Ints  # -1 where a lecture is in no module
    module_titles: list[str]
    course_tags: Ints  # (course, concept) rows that the catalogue gives directly
    concept_lists: dict[str, list[list[str]]]  # aliases, links, backlinks, categories
    prerequisites: Ints  # (prerequisite, concept, label) rows; never trained on
    skipped_labels: int  # label rows that named a concept that the catalogue lacks
    views: Views  # never trained on
    # For each lecture, its alternative ids in the platform's logs; empty if none has any.
    lecture_keys: list[list[str]] = field(default_factory=list)
    ontology: OntologySelection = OntologySelection()
    # For each concept, "ontology", "mined" or "added", or "" if listed; empty if all are listed.
    concept_origins: list[str] = field(default_factory=list)
    corrections: CorrectionRecord = field(default_factory=CorrectionRecord)
    # For each lecture, its http(s) address or ""; empty if none has one.
    lecture_urls: list[str] = field(default_factory=list)
    # For each lecture, its anchors from `encode_anchors`; empty if none has any.
    lecture_anchors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Graph:
    """Typed nodes with text, and edges as rows of (head, relation, tail)."""

    types: Mapping[str, range]
    ids: list[str]
    names: list[str]
    texts: list[str]
    relations: list[str]
    edges: Ints
    weights: Floats  # one for each row of `edges`; empty in an unweighted graph
    splits: Ints
    curriculum: Curriculum | None = None
    complexity: Floats | None = None  # for each concept; high is basic, NaN is never taught
    implicit_rule: ImplicitRule = ImplicitRule()
    notes: Sequence[str] = ()  # diagnostics from reading the sources
    drawn_splits: tuple[Split, ...] = ()  # held-out splits that were sampled, not read from files

    @property
    def has_given_splits(self) -> bool:
        """Whether the source files supplied the valid split, the test split, or both."""
        return set(self.drawn_splits) != set(HELD_OUT_SPLITS)

    @classmethod
    def from_nodes(cls, types: Mapping[str, range], ids: list[str]) -> Graph:
        """Create a graph without names, texts or edges."""
        empty_strings, no_edges = [""] * len(ids), np.zeros((0, 3), np.int32)
        return cls(
            types,
            ids,
            empty_strings,
            empty_strings,
            [],
            no_edges,
            np.zeros(0, np.float32),
            no_edges[:, 0],
        )

    def get_node_slice(self, node_type: str) -> slice:
        """Return the rows of `node_type` in any per-node array; empty if the type is absent."""
        nodes = self.types.get(node_type, range(0))
        return slice(nodes.start, nodes.stop)

    def count_nodes(self, node_type: str) -> int:
        """Count the nodes of `node_type`."""
        return len(self.types.get(node_type, ()))

    def get_node_type(self, node: int) -> str:
        """Return the name of the type of `node`."""
        return next(name for name, nodes in self.types.items() if node in nodes)

    def get_split_edges(self, split: Split) -> Ints:
        """Return the (head, relation, tail) rows of `split`."""
        return self.edges[self.splits == split]

    def merge_splits(self) -> Graph:
        """Return a copy with every edge in the training split."""
        return replace(self, splits=np.zeros_like(self.splits))

    def get_document(self, node: int) -> str:
        """Return the name and text of `node`, joined as input for a text encoder."""
        return _join_name_and_text(self.names[node], self.texts[node])

    def compute_node_digests(self) -> Ints:
        """Compute a uint64 hash of each node's name and text; 0 if both are empty."""
        digests = (
            hashlib.sha256(f"{name}\0{text}".encode()).digest()[:8] if name or text else bytes(8)
            for name, text in zip(self.names, self.texts, strict=True)
        )
        return np.frombuffer(b"".join(digests), "<u8")

    def get_documents(self, node_type: str | None = None) -> list[str]:
        """Return `get_document` for each node of `node_type`, or for all nodes."""
        nodes = self.get_node_slice(node_type) if node_type else slice(None)
        return list(map(_join_name_and_text, self.names[nodes], self.texts[nodes]))

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the training inputs, which excludes labels and views."""
        digest = hashlib.sha256(json.dumps({t: len(n) for t, n in self.types.items()}).encode())
        for strings in (self.ids, self.names, self.texts, self.relations):
            for chunk in encode_strings_in_chunks(strings):
                digest.update(chunk)
            digest.update(b"\1")
        arrays = [self.edges, self.splits]
        if self.curriculum:
            arrays += [self.curriculum.lecture_course, self.curriculum.lecture_module]
        for array in arrays:
            digest.update(np.ascontiguousarray(array, "<i4").data)
        return digest.hexdigest()


@dataclass(frozen=True)
class CourseGraph(Graph):
    """The graph of a course catalogue: concept nodes, then lecture nodes, then course nodes.

    A *node* is a row of the whole graph; an *index* counts within one node type, as the arrays of
    `Curriculum` do. Concepts come first, so a concept's index equals its node. The conversion
    methods accept one integer or an integer array.
    """

    curriculum: Curriculum = field(kw_only=True)
    complexity: Floats = field(kw_only=True)

    @property
    def concept_nodes(self) -> range:
        """The node range of the concepts."""
        return self.types[CONCEPT]

    @property
    def lecture_nodes(self) -> range:
        """The node range of the lectures."""
        return self.types[LECTURE]

    @property
    def course_nodes(self) -> range:
        """The node range of the courses."""
        return self.types[COURSE]

    @cached_property
    def lecture_course_nodes(self) -> Ints:
        """The course node of each lecture index: int64, shape (lecture count,)."""
        return self.curriculum.lecture_course.astype(np.int64) + self.course_nodes.start

    def get_lecture_node[T: (int, Ints)](self, lecture_index: T) -> T:
        """Convert lecture indices to nodes."""
        return lecture_index + self.lecture_nodes.start

    def get_lecture_index[T: (int, Ints)](self, lecture_node: T) -> T:
        """Convert lecture nodes to indices."""
        return lecture_node - self.lecture_nodes.start

    def get_course_node[T: (int, Ints)](self, course_index: T) -> T:
        """Convert course indices to nodes."""
        return course_index + self.course_nodes.start

    def get_course_index[T: (int, Ints)](self, course_node: T) -> T:
        """Convert course nodes to indices."""
        return course_node - self.course_nodes.start

    def get_spellings(self, concept: int) -> list[str]:
        """Return the name and the aliases of `concept`."""
        return [self.names[concept], *self.curriculum.concept_lists["aliases"][concept]]

    def get_course_of_lecture(self, lecture_node: int) -> int:
        """Return the node of the course that contains `lecture_node`."""
        return int(self.lecture_course_nodes[self.get_lecture_index(lecture_node)])

    def get_lectures_of_course(self, course_node: int) -> range:
        """Return the lecture nodes of `course_node`, in teaching order."""
        start, stop = np.searchsorted(self.lecture_course_nodes, [course_node, course_node + 1])
        return self.lecture_nodes[start:stop]


def require_course_graph(graph: Graph, name: str = "The graph") -> CourseGraph:
    """Return `graph` as a `CourseGraph`, or raise an `InputError` that refers to it as `name`."""
    if not isinstance(graph, CourseGraph):
        raise InputError(
            f"{name}: holds triples, not a catalogue. Build from lectures or concepts."
        )
    return graph


def assign_type_ranges(counts: Mapping[str, int]) -> dict[str, range]:
    """Assign consecutive node ranges to the types in `counts`."""
    offsets = compute_offsets(list(counts.values())).tolist()
    return {name: range(offsets[i], offsets[i + 1]) for i, name in enumerate(counts)}


def encode_strings_in_chunks(strings: Sequence[str], chunk_size: int = 256) -> Iterator[bytes]:
    """Yield `strings` as NUL-separated UTF-8, `chunk_size` at a time to bound memory."""
    for start in range(0, len(strings), chunk_size):
        yield b"\0" * bool(start) + "\0".join(strings[start : start + chunk_size]).encode()


def _join_name_and_text(name: str, text: str) -> str:
    starts_with_name = text.startswith(name) and not text[len(name) : len(name) + 1].isalnum()
    return text if starts_with_name or not name else f"{name}. {text}" if text else name
