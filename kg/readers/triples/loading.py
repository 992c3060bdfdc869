"""Read each file of a general graph with the reader for its format."""

from collections.abc import Mapping, Sequence

import polars as pl

from kg.diagnostics import Diagnostics
from kg.errors import InputError
from kg.graph import Split
from kg.io.files import File, read_prefix, read_text
from kg.readers.tabular.sheets import Sheet, split_file_name
from kg.readers.triples.edge_lists import (
    EdgeListReader,
    is_networkx_edge_list,
    read_networkx_edge_list,
)
from kg.readers.triples.headers import ENDPOINTS, find_neo4j_table
from kg.readers.triples.neo4j import match_header_files, read_neo4j_header, read_neo4j_nodes
from kg.readers.triples.nodes import ENTITIES, read_entities
from kg.readers.triples.openke import apply_id_map, read_id_map
from kg.readers.triples.raw_tables import RawTable, is_record_file, load_records, load_text
from kg.readers.triples.rdf import RDF_SUFFIXES, BlankNodeIds, is_rdf, read_rdf
from kg.utils.text import strip_code_fence

# "edges" holds the files of a directory that were recognized by their content, not their names.
SPLIT_TABLES = {
    "train": Split.TRAIN,
    "edges": Split.TRAIN,
    "valid": Split.VALID,
    "test": Split.TEST,
}
_MAPPED_COLUMNS = {"entity_ids": ENDPOINTS, "relation_ids": ("relation",)}


class GraphFiles:
    """The content of the files of one graph."""

    def __init__(self, paths: Mapping[str, Sequence[File]], diagnostics: Diagnostics) -> None:
        self.edge_frames: list[pl.DataFrame] = []
        self.entity_sheets: list[Sheet] = []
        self.literal_frames: list[pl.DataFrame] = []
        self._diagnostics = diagnostics
        self._blank_nodes = BlankNodeIds()
        self._reader = EdgeListReader(diagnostics)
        self._id_maps = {
            name: read_id_map(paths[name]) for name in _MAPPED_COLUMNS if name in paths
        }
        self._header_files = match_header_files(
            [path for table_paths in paths.values() for path in table_paths]
        )
        self._check_one_graph(paths.get("edges", ()))
        for name in (*SPLIT_TABLES, "entities"):
            for index, path in enumerate(paths.get(name, ())):
                if path not in self._header_files.values():
                    self._add_file(path, SPLIT_TABLES.get(name), index)
        if (id_map := self._id_maps.get("entity_ids")) and not self.entity_sheets:
            self.entity_sheets.append(Sheet(id_map.path, id_map.frame.select("row", id="name")))

    def _check_one_graph(self, paths: Sequence[File]) -> None:
        """Reject several edge lists, which are rarely one graph, unlike RDF or Neo4j files."""
        edge_lists = [
            path
            for path in (paths if len(paths) > 1 else ())
            if not read_neo4j_header(self._header_files.get(path, path))
            and not is_rdf(path, read_prefix(path)[0])
        ]
        if edge_lists:
            other = next(path for path in paths if path != edge_lists[0])
            raise InputError(
                f"{edge_lists[0]}: may be another graph than {other.name} beside it. "
                "Name the files to build from."
            )

    def _add_file(self, path: File, split: Split | None, index: int) -> None:
        """Read the file at `index` among those of `split`, which is None for an entities table."""
        is_plain = split is not None and path not in self._header_files
        if not is_plain and (header := read_neo4j_header(self._header_files.get(path, path))):
            table = load_text(path, read_text(path), len(header)).apply_header(header)
            if find_neo4j_table(header) == "entities":
                self.entity_sheets.append(read_neo4j_nodes(table, ENTITIES))
            else:
                self._add_table(table, split or Split.TRAIN)
        elif split is None and split_file_name(path)[1] not in RDF_SUFFIXES:
            self.entity_sheets.append(read_entities(path, self._diagnostics))
        elif is_record_file(path):
            self._add_table(load_records(path), split or Split.TRAIN)
        else:
            self._add_text(path, split or Split.TRAIN, index)

    def _add_text(self, path: File, split: Split, index: int) -> None:
        text = strip_code_fence(read_text(path))
        if is_rdf(path, text):
            self._blank_nodes.file_index = index
            edges, literals = read_rdf(path, text, self._blank_nodes, self._diagnostics)
            self.literal_frames.append(literals)
            self._add_edges(edges, split)
        elif is_networkx_edge_list(text):
            self._add_edges(read_networkx_edge_list(path, text).frame, split)
        else:
            self._add_table(load_text(path, text), split)

    def _add_table(self, table: RawTable, split: Split) -> None:
        sheet = self._reader.read_table(table, is_training=split == Split.TRAIN)
        for name, id_map in self._id_maps.items():
            sheet = apply_id_map(sheet, id_map, _MAPPED_COLUMNS[name])
        self._add_edges(sheet.frame, split)

    def _add_edges(self, edges: pl.DataFrame, split: Split) -> None:
        split_column = pl.repeat(int(split), len(edges), dtype=pl.UInt8, eager=True)
        self.edge_frames.append(edges.drop("row", strict=False).with_columns(split=split_column))
