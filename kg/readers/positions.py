"""Validation of the addresses and anchors in the merged lectures table."""

from kg.anchors import decode_anchors, encode_anchors, parse_anchors_cell
from kg.diagnostics import Diagnostics
from kg.io.spreadsheet import ANCHORS_COLUMN
from kg.readers.tabular.sheets import Sheet
from kg.urls import sanitize_url
from kg.utils.text import format_count, format_examples


def extract_urls_and_anchors(
    lectures: Sheet, texts: list[str], diagnostics: Diagnostics
) -> tuple[list[str], list[str]]:
    """Return `Curriculum.lecture_urls` and `Curriculum.lecture_anchors` for `lectures`."""
    ids, urls, anchors, exported_cells = (
        lectures.get_column(name).fill_null("").to_list()
        for name in ("id", "url", "anchors", ANCHORS_COLUMN)
    )
    stale_ids: list[str] = []
    rejected_ids: dict[str, None] = {}

    def filter_url(url: str, id_: str) -> str:
        if not (sanitized := url and sanitize_url(url)) and url:
            rejected_ids[id_] = None
        return sanitized

    for index, id_ in enumerate(ids):
        urls[index] = filter_url(urls[index], id_)
        if cell := exported_cells[index]:
            anchors[index] = parse_anchors_cell(cell, texts[index])
            stale_ids += [] if anchors[index] else [id_]
        if '"url":' in anchors[index]:
            anchors[index] = encode_anchors(
                [
                    anchor._replace(url=filter_url(anchor.url, id_))
                    for anchor in decode_anchors(anchors[index])
                ]
            )
    # The messages quote ids only, as a rejected address may hold a secret.
    for affected_ids, subject, reason in (
        (list(rejected_ids), "address", "it is not http(s), or has a local host or a token"),
        (stale_ids, "positions", f"the text or the {ANCHORS_COLUMN} cell was edited"),
    ):
        if affected_ids:
            diagnostics.report_skipped(
                lectures.path.name,
                f"skipped the {subject} of {format_count(len(affected_ids), 'lecture')}, as "
                f"{reason}: {format_examples(affected_ids)}",
            )
    return urls if any(urls) else [], anchors if any(anchors) else []
