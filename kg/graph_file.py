"""Save and load a graph as one HDF5 file."""

import io
import json
from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import Any

import h5py
import numpy as np

from kg.correction_rows import CorrectionRecord
from kg.graph import (
    CONCEPT,
    COURSE,
    HELD_OUT_SPLITS,
    LECTURE,
    CourseGraph,
    Curriculum,
    Graph,
    ImplicitRule,
    OntologySelection,
    Split,
    assign_type_ranges,
    encode_strings_in_chunks,
)
from kg.io.files import PathLike
from kg.io.hdf5 import (
    StoredFile,
    iterate_dataset_blocks,
    open_for_reading,
    open_for_writing,
    read_array,
    register_source_path,
    require_valid,
    write_array,
)
from kg.summary import summarize_graph
from kg.utils.arrays import Ints
from kg.views import Views

_STRING_FIELDS = ("ids", "names", "texts", "relations", "notes")
_ARRAY_FIELDS = ("edges", "weights", "splits")
_CURRICULUM_ARRAYS = ("lecture_course", "lecture_module", "course_tags", "prerequisites")
_OPTIONAL_LECTURE_STRINGS = ("lecture_urls", "lecture_anchors")


def save_graph(graph: Graph, path: PathLike) -> None:
    """Write `graph` atomically: an existing file at `path` survives a failure."""
    with open_for_writing(path, "graph") as file:
        file.attrs.update(
            fingerprint=graph.fingerprint,
            types=json.dumps({name: len(nodes) for name, nodes in graph.types.items()}),
            implicit_rule=json.dumps(asdict(graph.implicit_rule)),
            drawn_splits=json.dumps(graph.drawn_splits),
            summary=json.dumps(summarize_graph(graph)),
        )
        for name in _STRING_FIELDS:
            _write_strings(file, name, getattr(graph, name))
        for name in _ARRAY_FIELDS:
            write_array(file, name, getattr(graph, name))
        if isinstance(graph, CourseGraph):
            write_array(file, "complexity", graph.complexity)
            _write_curriculum(file.create_group("curriculum"), graph.curriculum)
    register_source_path(graph, path)


def load_graph(path: PathLike) -> Graph:
    """Read a graph that `save_graph` wrote. A catalogue's is a `CourseGraph`."""
    with open_for_reading(path, "graph") as file:
        return read_graph(file)


def read_graph(file: StoredFile) -> Graph:
    """Read the graph from the open `file`."""
    fields: dict[str, Any] = {name: _read_strings(file, name) for name in _STRING_FIELDS}
    fields |= {name: read_array(file[name]) for name in _ARRAY_FIELDS}
    if is_catalogue := "curriculum" in file:
        fields["curriculum"] = _read_curriculum(file["curriculum"])
        fields["complexity"] = read_array(file["complexity"])
    graph = (CourseGraph if is_catalogue else Graph)(
        types=assign_type_ranges(json.loads(file.attrs["types"])),
        implicit_rule=ImplicitRule(**json.loads(file.attrs["implicit_rule"])),
        drawn_splits=_read_drawn_splits(file),
        **fields,
    )
    if file.has_checksum:  # computing it takes longer than reading the graph
        vars(graph)["fingerprint"] = file.attrs["fingerprint"]
    else:
        _require_consistent(graph)
        require_valid(graph.fingerprint == file.attrs["fingerprint"])
    register_source_path(graph, file.filename)
    return graph


def read_summary(file: StoredFile) -> dict[str, Any]:
    """Return the result of `summarize_graph` for the graph in the open `file`."""
    if file.has_checksum:
        return dict(json.loads(file.attrs["summary"]))
    return summarize_graph(read_graph(file))


def _read_drawn_splits(file: StoredFile) -> tuple[Split, ...]:
    """Read the optional attribute; without it, only a catalogue's splits count as sampled."""
    if "drawn_splits" not in file.attrs:
        return HELD_OUT_SPLITS if "curriculum" in file else ()
    return tuple(map(Split, json.loads(file.attrs["drawn_splits"])))


def _require_consistent(graph: Graph) -> None:
    """Validate the fields that the fingerprint does not cover."""
    require_valid(
        graph.weights.shape in ((0,), (len(graph.edges),)),
        graph.weights.dtype.kind == "f",
        graph.implicit_rule.weighting in ("rarity", "count"),
    )
    if not isinstance(graph, CourseGraph):
        return
    curriculum = graph.curriculum
    concept_count, views = graph.count_nodes(CONCEPT), curriculum.views
    require_valid(
        graph.complexity.shape == (concept_count,),
        all(len(lists) == concept_count for lists in curriculum.concept_lists.values()),
        _are_valid_indices(curriculum.lecture_module + 1, len(curriculum.module_titles) + 1),
        _are_valid_indices(curriculum.course_tags, [graph.count_nodes(COURSE), concept_count]),
        _are_valid_indices(curriculum.prerequisites, [concept_count, concept_count, 2]),
        _are_valid_indices(views.lectures, graph.count_nodes(LECTURE)),
        _are_valid_indices(np.diff(views.offsets), len(views.lectures) + 1),
        views.offsets[-1] == len(views.lectures),
    )


def _are_valid_indices(indices: Ints, limits: int | list[int]) -> bool:
    return indices.dtype.kind in "iu" and bool(((indices >= 0) & (indices < limits)).all())


def _write_curriculum(group: h5py.Group, curriculum: Curriculum) -> None:
    for name in _CURRICULUM_ARRAYS:
        write_array(group, name, getattr(curriculum, name))
    _write_strings(group, "module_titles", curriculum.module_titles)
    _write_strings(group, "concept_lists", [json.dumps(curriculum.concept_lists)])
    group.attrs["skipped_labels"] = curriculum.skipped_labels
    write_array(group, "view_lectures", curriculum.views.lectures)
    write_array(group, "view_offsets", curriculum.views.offsets)
    if curriculum.lecture_keys:
        _write_strings(group, "lecture_keys", [json.dumps(curriculum.lecture_keys)])
    if curriculum.concept_origins:
        _write_strings(group, "concept_origins", [json.dumps(curriculum.concept_origins)])
    for name in _OPTIONAL_LECTURE_STRINGS:
        if strings := getattr(curriculum, name):
            _write_strings(group, name, strings)
    if curriculum.corrections.rows:
        _write_strings(group, "corrections", [json.dumps(asdict(curriculum.corrections))])
    _write_strings(group, "ontology", [json.dumps(astuple(curriculum.ontology))])


def _read_curriculum(group: h5py.Group) -> Curriculum:
    def read_optional_json(name: str, default: Any) -> Any:
        return json.loads(_read_strings(group, name)[0]) if name in group else default

    has_builtin, ontology_files = read_optional_json("ontology", (True, ()))
    fields: dict[str, Any] = {name: read_array(group[name]) for name in _CURRICULUM_ARRAYS}
    fields |= {
        name: _read_strings(group, name) for name in _OPTIONAL_LECTURE_STRINGS if name in group
    }
    return Curriculum(
        lecture_keys=read_optional_json("lecture_keys", []),
        concept_origins=read_optional_json("concept_origins", []),
        corrections=CorrectionRecord.from_dict(read_optional_json("corrections", {})),
        ontology=OntologySelection(has_builtin, tuple(map(tuple, ontology_files))),
        module_titles=_read_strings(group, "module_titles"),
        concept_lists=json.loads(_read_strings(group, "concept_lists")[0]),
        skipped_labels=int(group.attrs["skipped_labels"]),
        views=Views(read_array(group["view_lectures"]), read_array(group["view_offsets"])),
        **fields,
    )


def _write_strings(group: h5py.Group, name: str, strings: Sequence[str]) -> None:
    # One buffer of NUL-terminated strings loads faster than HDF5's strings, and takes a checksum.
    content = io.BytesIO()
    content.writelines(encode_strings_in_chunks([*strings, ""]))
    write_array(group, name, np.frombuffer(content.getvalue(), np.uint8))


def _read_strings(group: h5py.Group, name: str) -> list[str]:
    strings: list[str] = []
    pending = bytearray()
    for block in iterate_dataset_blocks(group[name]):
        pending += block.data
        if end := pending.rfind(0, len(pending) - len(block)) + 1:
            strings += pending[: end - 1].decode().split("\0")
            del pending[:end]
    require_valid(not pending)
    return strings
