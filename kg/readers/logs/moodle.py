"""Moodle's log report, as CSV or xlsx.

Moodle translates the header and most cells, but writes an event's description in English.
"""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from kg.errors import InputError
from kg.readers.logs.events import (
    SKIP_NO_LEARNER,
    SKIP_NOT_A_VIEW,
    EventLog,
    Learner,
    LogFormat,
    LogItem,
)
from kg.readers.logs.moodle_events import (
    find_appointed_user,
    find_impersonator,
    is_content_label,
    is_content_module,
    is_staff_event,
    is_view_event,
)
from kg.readers.logs.streams import LogStream
from kg.readers.tabular.sheets import TableSchema
from kg.readers.times.timestamps import CLOCK

_REPORT_SCHEMA = TableSchema(
    "Moodle log",
    {
        "time": ("hora", "date", "heure", "zeit", "data/ora", "tijd"),
        "user": (
            *("user full name", "full name", "nombre completo del usuario", "username"),
            *("nom complet", "nom complet de l'utilisateur", "vollständiger name"),
            *("nome completo", "nome completo dell'utente", "volledige naam"),
        ),
        "context": (
            *("event context", "contexto del evento", "contexte de l'événement"),
            *("ereigniskontext", "contexto do evento", "contesto dell'evento"),
        ),
        "event": (
            *("event name", "nombre del evento", "nombre evento", "nom de l'événement"),
            *("ereignisname", "nome do evento", "evento"),
        ),
        "description": ("descripción", "beschreibung", "descrição", "descrizione", "beschrijving"),
        "course": ("curso",),
        "affected user": ("usuario afectado", "utilisateur concerné"),
    },
    required=("time", "user", "context", "event"),
)
_OFFSETS_BEFORE_DESCRIPTION = {
    "time": 6,
    "user": 5,
    "affected user": 4,
    "context": 3,
    "event": 1,
    "description": 0,
}
_USER = re.compile(r"the user with (?:the )?id '?(-?\w*)'?", re.IGNORECASE)
_MODULE = re.compile(r"course module id '?(\w*)", re.IGNORECASE)
_OPEN_DESCRIPTION = re.compile(
    r"viewed the (?:'(\w+)' activity|chapter|content page)", re.IGNORECASE
)
_REPORT_SIGNATURE = re.compile(r"""the user with|context|kontext|contesto|[,;\t]"?-"?[,;\t]""")
_ANONYMOUS_NAMES = ("", "-", "guest user", "guest")


def _detect_format(stream: LogStream) -> bool:
    if not stream.is_workbook:
        return bool(_REPORT_SIGNATURE.search(stream.prefix.lower()) and _detect_layout(stream))
    with suppress(InputError):  # the table reader reports a damaged workbook
        return bool(_detect_layout(stream))
    return False


def _detect_layout(stream: LogStream) -> tuple[int, dict[str, int]] | None:
    """Return the index of the first event row and each column's index; None if no report."""
    for row_index, row in enumerate(stream.leading_rows):
        if _REPORT_SCHEMA.is_header(row):
            return row_index + 1, _REPORT_SCHEMA.locate_columns(row)
        column = next((column for column, cell in enumerate(row) if _USER.match(cell)), 0)
        if column >= 6 and (
            CLOCK.search(row[column - 6]) or re.search(r"\d\.\d\d$", row[column - 6])
        ):
            columns = {
                name: column - offset for name, offset in _OFFSETS_BEFORE_DESCRIPTION.items()
            }
            header_index = next(
                n for n, cells in enumerate(stream.leading_rows) if any(cells[column:])
            )
            return min(header_index + 1, row_index), columns | (
                {"course": column - 7} if column > 6 else {}
            )
    # Without descriptions, detect a report by its context cell, which starts with the component.
    for row_index, row in enumerate(stream.leading_rows):
        if len(row) >= 6 and CLOCK.search(row[0]) and row[2] == "-":
            label, title = _split_context(row[3])
            if title and label == row[4]:
                header_index = next(
                    n for n, cells in enumerate(stream.leading_rows) if any(cells[5:])
                )
                return min(header_index + 1, row_index), {
                    "time": 0,
                    "user": 1,
                    "context": 3,
                    "event": 5,
                }
    return None


def _read_log(stream: LogStream, log: EventLog) -> None:
    layout = _detect_layout(stream)
    assert layout
    start, columns = layout
    for row_number, row in enumerate(islice(stream.iterate_rows(), start, None), start + 1):
        if not any(map(str.strip, row)):
            continue
        if len(row) <= max(columns.values()):
            log.skip_report.record_skip("row", "with too few cells", f"row {row_number}")
            continue
        log.event_count += 1
        cells = {name: row[index].strip() for name, index in columns.items()}
        _read_event(cells, row_number, log)
    if log.event_count and not log.items and "description" not in columns:
        raise InputError(
            f"{stream.file}: is a Moodle log without its description column, and no event name "
            "is recognised as a view. Download the report again with all of its columns."
        )


def _read_event(cells: dict[str, str], row: int, log: EventLog) -> None:
    description, name = cells.get("description", ""), cells["user"]
    course = cells.get("course", "").strip("-")
    subject = _USER.match(description)
    user_id = subject[1] if subject and subject[1].isdigit() else ""
    action = description[subject.end() :] if subject else ""
    learner = _build_learner(name, user_id)
    log.personal_names.update((name, cells.get("affected user", "")))

    if impersonator := find_impersonator(name):  # the description's user id is the learner's
        log.add_staff(f"moodle name {impersonator}", course)
        log.personal_names.add(impersonator)
    elif is_staff_event(cells["event"], action):
        if user_id or name.strip("-"):
            log.add_staff(learner.identity if user_id else f"moodle name {name}", course)
    elif appointed_id := find_appointed_user(cells["context"], action):
        log.add_staff(f"moodle #{appointed_id}", course)

    open_match = _OPEN_DESCRIPTION.search(description)
    is_open_event = bool(open_match) or is_view_event(cells["event"])
    module = _MODULE.search(description)
    is_progress_event = module and " viewed " in description and " restricted " not in description
    if not (is_open_event or is_progress_event):
        log.record_skip(SKIP_NOT_A_VIEW)
    elif user_id == "0" or (
        name.casefold() in _ANONYMOUS_NAMES and (name.strip("-") or not user_id)
    ):
        log.record_skip(SKIP_NO_LEARNER)
    elif impersonator:
        log.record_skip("by staff logged in as a learner")
    else:
        module_id = module[1] if module and module[1].isdigit() else ""
        module_type = (open_match[1] or "book") if open_match else ""
        item = _build_item(cells["context"], module_id, course, module_type, is_open_event)
        log.add_view(learner, item, cells["time"], row, is_open_event=is_open_event)


@lru_cache(2**16)
def _build_learner(name: str, user_id: str) -> Learner:
    aliases = (f"moodle #{user_id}", f"moodle name {name}")
    return Learner(f"moodle {user_id} {name}", name.strip("-") or user_id, user_id, aliases)


@lru_cache(2**16)
def _build_item(
    context: str, module_id: str, course: str, module_type: str, is_open_event: bool
) -> LogItem:
    """Build an item. `context` is "Page: Title", or "Other" for a deleted activity."""
    label, title = _split_context(context)
    is_content = is_content_module(module_type) if module_type else is_content_label(label)
    return LogItem(
        module_id or context,
        keys=(context,) if title and not module_id else (),
        names=(module_id,) if module_id else (),
        titles=(title, context) if title else (),
        course=course,
        is_content=bool(title) and is_open_event and is_content,
    )


def _split_context(context: str) -> tuple[str, str]:
    label, *title = re.split(r"\s?[:：]\s*", context, maxsplit=1)
    return label, "".join(title)


MOODLE = LogFormat("a Moodle log report", _detect_format, _read_log, is_report=True)
