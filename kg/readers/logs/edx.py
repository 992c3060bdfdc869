"""Open edX tracking logs: one JSON event per line, from browsers, mobile apps and the server."""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from kg.readers.edx_keys import format_usage_keys
from kg.readers.logs.events import (
    SKIP_NO_LEARNER,
    SKIP_NOT_A_VIEW,
    EventLog,
    Learner,
    LogFormat,
    LogItem,
)
from kg.readers.logs.streams import LogStream, get_nested_text

_OPEN_EVENTS = {
    *("play_video", "edx.video.played"),
    *("seq_goto", "seq_next", "seq_prev", "edx.ui.lms.sequence.tab_selected"),
}
# "Next" and "previous" under their new names are also sent on leaving a sequence.
_PROGRESS_EVENTS = {
    *("pause_video", "seek_video", "stop_video", "complete_video"),
    *("edx.video.paused", "edx.video.position.changed", "edx.video.stopped", "edx.video.completed"),
    *("edx.ui.lms.sequence.next_selected", "edx.ui.lms.sequence.previous_selected"),
}
_KEY_PART = r"[^/+@?#&\s]{1,255}"
_NEW_KEY = re.compile(
    rf"(?:block|ccx-block)-v1:({_KEY_PART})\+({_KEY_PART})\+({_KEY_PART})(?:\+ccx@\d+)?"
    rf"\+type@({_KEY_PART})\+block@({_KEY_PART})"
)
_LEGACY_KEY = re.compile(rf"i4x://({_KEY_PART})/({_KEY_PART})/({_KEY_PART})/({_KEY_PART})")
_COURSE = re.compile(rf"(?:(?:course|ccx)-v1:)?({_KEY_PART})[+/]({_KEY_PART})[+/]({_KEY_PART})")
_PATH_COURSE = re.compile(rf"-v1:({_KEY_PART})\+({_KEY_PART})\+({_KEY_PART})")
_COURSEWARE = re.compile(r"/courses/(.{1,255}?)/courseware/[^/?#]+/([^/?#]+)(?:/\d*)?/?(?:[?#]|$)")
_BLOCK_PAGE = re.compile(r"(?:/xblock|/api/courseware/sequence)/[^/]+/?")
_CONTENT_BLOCKS = ("sequential", "videosequence", "vertical", "video", "html")
# Requests to the instructor dashboard and to Studio, and the course team's named events.
_STAFF_EVENT = re.compile(
    r"/courses/(?:[^/]+:[^/]+|[^/:]+/[^/]+/[^/]+)/(?:instructor|legacy_instructor_dash|masquerade"
    r"|ccx_coach)(?:/|$)"
    r"|/(?:course|container|settings/\w+|assets|import|export|course_team|course_info|tabs|videos)"
    r"/(?:course|block)-v1:|/api/contentstore/"
    r"|edx\.(?:instructor|studio|contentstore)\.|edx\.cohort\.\w+_requested"
    r"|openassessmentblock\.staff_assess|(?:list|dump)-[\w-]+$|(?:add|remove)-(?:forum-|instructor)"
    r"|(?:rescore|reset)-[\w-]+$|add-or-remove-user-group|delete-student-module-state"
)
_AUTHORING_HOSTS = ("studio.", "studio-", "preview.", "preview-")
_STAFF_ROLES = {
    "user_course_roles": ("staff", "limited_staff", "instructor", "ccx_coach", "data_researcher"),
    "user_forums_roles": ("Administrator", "Moderator"),
}
_REQUIRED_FIELDS = [
    re.compile(rf'"{name}"\s*:') for name in ("event_type", "time", "(username|context)")
]


def _parse_block_item(usage_key: str, course: str) -> LogItem | None:
    """Return the block that a usage key, or a URL that contains one, identifies."""
    if match := _NEW_KEY.search(usage_key):
        return _build_block_item(*match.groups())
    if match := _LEGACY_KEY.search(usage_key):
        org, number, block_type, name = match.groups()
        run = course_match[3] if (course_match := _COURSE.match(course)) else ""
        return _build_block_item(org, number, run, block_type, name)
    return None


def _build_block_item(org: str, number: str, run: str, block_type: str, name: str) -> LogItem:
    new_key, legacy_key, dashed_key = format_usage_keys(org, number, run, block_type, name)
    new_key = new_key if run else legacy_key
    return LogItem(
        new_key,
        keys=(new_key, legacy_key, dashed_key),
        # A problem or chapter may have the same `url_name` as a sequential.
        names=(name,) if block_type in _CONTENT_BLOCKS else (),
        course="+".join(filter(None, (org, number, run))),
        is_content=block_type in _CONTENT_BLOCKS,
        namespace="i4x://",
    )


def _detect_format(stream: LogStream) -> bool:
    if not (stream.prefix or stream.is_workbook):  # rotation leaves empty logs
        return "tracking.log" in stream.file.name
    is_json = stream.prefix.startswith(("[", "{")) or '{"' in stream.prefix[:2000]
    has_source = '"event_source"' in stream.prefix or '"event"' in stream.prefix
    return is_json and has_source and all(field.search(stream.prefix) for field in _REQUIRED_FIELDS)


def _read_log(stream: LogStream, log: EventLog) -> None:
    authoring_users: set[tuple[str, str, str]] = set()
    has_learner_host = False
    for event in stream.iterate_records(log.skip_report):
        log.event_count += 1
        event_type = get_nested_text(event, "event_type") or get_nested_text(event, "name")
        item = _parse_event_item(event, event_type)
        username = get_nested_text(event, "username") or get_nested_text(
            event, "context", "username"
        )
        user_id = get_nested_text(event, "context", "user_id")
        is_anonymous = not user_id and username in ("", "anonymous")
        _record_staff(event, event_type, log, "" if is_anonymous else username, user_id)
        host = get_nested_text(event, "host")
        if not host.startswith(_AUTHORING_HOSTS):
            has_learner_host |= bool(host)
        elif not is_anonymous and (course := _get_course_key(event, event_type)):
            authoring_users.add((username, user_id, course))
        if item is None:
            log.record_skip(SKIP_NOT_A_VIEW)
        elif is_anonymous:
            log.record_skip(SKIP_NO_LEARNER)
        else:
            time = get_nested_text(event, "time") or get_nested_text(event, "timestamp")
            learner = _build_learner(username, user_id)
            log.add_view(
                learner,
                item,
                time,
                log.event_count,
                is_open_event=event_type not in _PROGRESS_EVENTS,
            )
    if has_learner_host:  # otherwise the platform's own host name merely has such a prefix
        for username, user_id, course in authoring_users:
            learner = _build_learner(username, user_id)
            for key in (learner.identity, *learner.aliases):
                log.add_staff(key, course)
    # Some events have a user id but no username.
    named_learners = {
        user.qualifier: user for user in log.learners if user.display_id != user.qualifier
    }
    log.merge_learners(
        lambda user: (
            named_learners.get(user.display_id, user) if user.display_id == user.qualifier else user
        )
    )


@lru_cache(2**16)
def _build_learner(username: str, user_id: str) -> Learner:
    aliases = (f"edx #{user_id}",) if user_id else ()
    return Learner(f"edx {username or f'#{user_id}'}", username or user_id, user_id, aliases)


def _record_staff(
    event: dict[str, Any], event_type: str, log: EventLog, username: str, user_id: str
) -> None:
    """Add to `log.staff` the users that `event` identifies as course staff."""
    keys = []
    payload = event.get("event")
    is_staff = bool(_STAFF_EVENT.match(event_type))
    if event_type.startswith("edx.forum.") and isinstance(payload, dict):
        for field, staff_roles in _STAFF_ROLES.items():
            roles = payload.get(field)
            is_staff |= isinstance(roles, list) and any(role in staff_roles for role in roles)
    elif event_type.startswith("edx.grades.") and (
        instructor_id := get_nested_text(payload, "instructor_id")
    ):
        keys.append(f"edx #{instructor_id}")  # the event's own user may be the learner
    if is_staff and (username or user_id):
        learner = _build_learner(username, user_id)
        keys += [learner.identity, *learner.aliases]
    for key in keys:
        log.add_staff(key, _get_course_key(event, event_type))


def _get_course_key(event: dict[str, Any], event_type: str) -> str:
    course = _COURSE.match(get_nested_text(event, "context", "course_id")) or _PATH_COURSE.search(
        event_type
    )
    return "+".join(course.groups()) if course else ""


def _parse_event_item(event: dict[str, Any], event_type: str) -> LogItem | None:
    course = get_nested_text(event, "context", "course_id")
    if event_type.startswith("/"):  # the server logs each request under its path
        is_page = _COURSEWARE.match(event_type) or _BLOCK_PAGE.fullmatch(event_type)
        return parse_page_item(event_type, course) if is_page else None
    if event_type not in _OPEN_EVENTS and event_type not in _PROGRESS_EVENTS:
        return None
    payload = event.get("event")
    if isinstance(payload, str):  # browsers send JSON within the JSON
        with suppress(ValueError, RecursionError):
            payload = json.loads(payload)
    block = get_nested_text(payload, "id") or get_nested_text(payload, "module_id")
    page = get_nested_text(event, "page").partition("?")[0]
    return _build_event_item(
        block, get_nested_text(payload, "code"), page, course, "video" in event_type
    )


@lru_cache(2**16)
def _build_event_item(
    block: str, code: str, page: str, course: str, is_video: bool
) -> LogItem | None:
    page_item = parse_page_item(page, course)
    item = _parse_block_item(block, course)
    if item is None and block:
        # A player logs its element id: the bare name, or the legacy key with dashes.
        name = block.split("-video-", 1)[-1] if block.startswith("i4x-") else block
        if course_match := _COURSE.match(course or (page_item.course if page_item else "")):
            org, number, run = course_match.groups()
            item = _build_block_item(org, number, run, "video" if is_video else "sequential", name)
            item = item._replace(keys=(*item.keys, block)) if block != name else item
        else:
            item = LogItem(block, keys=(block,), names=(name,))
    if item is None:
        return page_item
    if code not in ("", "html5", "hls", "mobile"):  # else it is the YouTube id
        item = item._replace(keys=(*item.keys, code))
    return (
        item._replace(parent=page_item, is_part_of_parent=True)
        if page_item and page_item.id != item.id
        else item
    )


@lru_cache(2**16)
def parse_page_item(url: str, course: str) -> LogItem | None:
    """Return the block that the URL of a courseware page or of a block identifies."""
    url = unquote(url)
    if (match := _COURSEWARE.search(url)) and (course_match := _COURSE.match(match[1])):
        org, number, run = course_match.groups()
        return _build_block_item(org, number, run, "sequential", match[2])
    return _parse_block_item(url, course)


EDX = LogFormat("an Open edX tracking log", _detect_format, _read_log)
