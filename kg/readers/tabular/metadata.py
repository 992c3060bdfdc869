"""The schema of a table that gives the titles and addresses of caption files and documents."""

from kg.errors import InputError
from kg.io.files import File
from kg.readers.tabular.sheets import (
    TABLE_SUFFIXES,
    TableSchema,
    read_header_candidates,
    split_file_name,
)
from kg.readers.tabular.tables import LECTURES

METADATA = TableSchema(
    "metadata",
    {
        "file": (
            *(
                f"{kind}_{noun}"
                for kind in ("srt", "vtt", "caption", "captions", "subtitle", "transcript")
                for noun in ("file", "filename", "path")
            ),
            *("filename", "file_path", "path"),
        ),
        "id": ("video_id", "lecture_id"),
        "title": ("video_title", "lecture_title"),
        "url": LECTURES.columns["url"],
    },
    required=(),
)


def find_metadata_key(file: File) -> str | None:
    """Return the column by which a metadata table names lectures; None if `file` is not one."""
    if split_file_name(file)[1] not in TABLE_SUFFIXES - {".txt"}:
        return None
    try:
        rows = read_header_candidates(file)
    except InputError:
        return None
    for columns in map(METADATA.locate_columns, rows):
        if "file" in columns and ("title" in columns or "url" in columns):
            return "file"
        if "id" in columns and "url" in columns:  # any data set may have an id and a title
            return "id"
    return None
