"""Matches by meaning between a graph's concepts and the ontology, as a table stores them."""

import json
from dataclasses import dataclass

import h5py
import numpy as np

from kg.io.hdf5 import read_array, require_valid, write_array
from kg.utils.arrays import Floats, Ints

_ARRAYS = ("indices", "cosines", "predictions")


@dataclass(frozen=True)
class MeaningMatches:
    """Each concept's nearest ontology concepts. Axis 1 is the text: name, or name and description.

    Ontology concepts are named by id, so the matches stay valid when the ontology is amended.
    """

    ids: list[str]
    indices: Ints  # into `ids`, of shape (concepts, 2, k)
    cosines: Floats  # of the same shape
    # What the text suggests, of shape (concepts, 3): the level, the generality, and a cosine with
    # the direction from advanced to introductory wording.
    predictions: Floats

    def select_rows(self, rows: Ints) -> MeaningMatches:
        """Return the matches of the concepts `rows`."""
        return MeaningMatches(self.ids, *(getattr(self, name)[rows] for name in _ARRAYS))


def write_matches(group: h5py.Group, matches: MeaningMatches) -> None:
    """Write `matches` into the empty `group`."""
    write_array(group, "ids", np.frombuffer(json.dumps(matches.ids).encode(), np.uint8))
    for name in _ARRAYS:
        write_array(group, name, getattr(matches, name))


def read_matches(group: h5py.Group, concept_count: int) -> MeaningMatches:
    """Read the matches that `write_matches` wrote for `concept_count` concepts."""
    ids = json.loads(read_array(group["ids"]).tobytes())
    matches = MeaningMatches(ids, *(read_array(group[name]) for name in _ARRAYS))
    require_valid(
        matches.indices.shape == matches.cosines.shape,
        matches.indices.shape[:2] == (concept_count, 2),
        matches.predictions.shape == (concept_count, 3),
        ((matches.indices >= 0) & (matches.indices < len(ids))).all(),
    )
    return matches
