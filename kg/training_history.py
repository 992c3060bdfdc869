"""The loss and validation MRR of each training epoch, and their storage in a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan

import h5py
import numpy as np

from kg.io.hdf5 import read_array, write_array

_COLUMN_DTYPES = {
    "epoch": np.int32,
    "loss": np.float64,
    "valid_mrr": np.float64,
    "seconds": np.float64,
    "is_fine_tuning": np.uint8,
}


@dataclass(frozen=True)
class EpochRecord:
    """The measurements of one epoch."""

    epoch: int  # counts from 1, and continues through fine-tuning
    loss: float  # the mean over the epoch's queries, of which each edge has two
    valid_mrr: float | None  # None if the epoch was not validated
    seconds: float  # since the start of the run, including tuning and validation
    is_fine_tuning: bool = False


# Called after each epoch. A true result stops the training.
type EpochCallback = Callable[[EpochRecord], bool | None]


def write_history(group: h5py.Group, history: Sequence[EpochRecord]) -> None:
    """Write a dataset for each field. A missing `valid_mrr` is NaN."""
    for name, dtype in _COLUMN_DTYPES.items():
        write_array(group, name, np.array([getattr(record, name) for record in history], dtype))


def read_history(group: h5py.Group) -> tuple[EpochRecord, ...]:
    """Read the records that `write_history` wrote."""
    columns = (read_array(group[name]).tolist() for name in _COLUMN_DTYPES)
    return tuple(
        EpochRecord(epoch, loss, None if isnan(mrr) else mrr, seconds, bool(is_fine_tuning))
        for epoch, loss, mrr, seconds, is_fine_tuning in zip(*columns, strict=True)
    )
