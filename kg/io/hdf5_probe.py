"""A script that reads all of an HDF5 file that has no checksum trailer.

Corruption that makes HDF5 hang or crash then affects only this process. Exit status 0 means that
the file is safe to open, and that its datasets match their Fletcher-32 checksums.
"""

import signal
import sys
from pathlib import Path

import h5py

STARTED_MESSAGE = "trial read started"  # a failure before it is printed is unrelated to the file
_MIN_TIMEOUT_SECONDS, _BYTES_PER_SECOND = 2, 10**7  # of CPU time


def _read_object(name: str, item: h5py.HLObject) -> None:
    dict(item.attrs)
    if not isinstance(item, h5py.Dataset) or not item.size:
        return
    is_native_type = item.dtype.isnative and item.id.get_type() == h5py.h5t.py_create(item.dtype)
    if item.dtype.kind in "fiu" and not is_native_type:
        sys.exit(f"{name} has a non-native data type")
    # HDF5 returns zeros for a missing chunk.
    if item.chunks:
        chunks: list[h5py.h5d.StoreInfo] = []
        item.id.chunk_iter(chunks.append)
        offsets = {chunk.chunk_offset for chunk in chunks if not chunk.filter_mask}
        for selection in item.iter_chunks():
            offsets.remove(tuple(axis.start for axis in selection))
            item[selection]
    elif item.id.get_storage_size():
        item[()]
    else:
        sys.exit(f"{name} has no content")


if __name__ == "__main__":
    path, version = Path(sys.argv[1]), int(sys.argv[2])
    if hasattr(signal, "setitimer"):
        timeout = _MIN_TIMEOUT_SECONDS + path.stat().st_size / _BYTES_PER_SECOND
        signal.setitimer(signal.ITIMER_VIRTUAL, timeout)
    print(STARTED_MESSAGE, flush=True)
    with h5py.File(path, "r", locking=False) as file:
        attributes = dict(file.attrs)
        if "kind" in attributes and attributes.get("format_version") == version:
            file.visititems(_read_object)
