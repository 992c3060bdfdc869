"""Classification of xAPI activities: which are teaching material, and by which ids they join."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from kg.readers.logs.edx import parse_page_item
from kg.readers.logs.events import LogItem
from kg.readers.logs.moodle_events import is_content_module
from kg.readers.logs.streams import get_nested_text

# Each pattern matches the last segment of an activity type's IRI.
_MEDIA_TYPE = re.compile(r"([\w-]*[-_])?(video|audio)(object)?|podcast|screencast|recording")
_CONTENT_TYPE = re.compile(
    rf"{_MEDIA_TYPE.pattern}|media|lecture|lesson|module|unit|tutorial|simulation|content"
    r"|page|web-?page|article|chapter|(e-?)?book|slides?|slide-deck|presentation"
    r"|file|document|pdf|resource|link"
)
_ASSESSMENT_TYPE = re.compile(r"assessment|quiz|question|interaction|assignment|survey|exam\b")
_UNJOINABLE_TYPE = re.compile(
    r"course|program|section|forum|discussion|message|chat|mail|comment|post|repl[yi]|note\b"
    r"|attempt|submission|feedback|review|report|profile|user|person|account|group|certificate"
    r"|badge|application|system|site|dashboard|lms"
)
# URLs of one message, post or attempt, for emitters that send no type or a generic one.
_PERSONAL_RECORD = re.compile(
    r"/(inbox|messages?|conversations?|chats?|mail|forums?|discussions?|discussion_topics"
    r"|attempts?|submissions?|(threads?|posts?|comments?|feedback|grades?|profiles?)(?!/?$))"
    r"(?=/[a-f-]*\d[\da-f-]*([/?#]|$)|[?#]|(/\w+)?\.php|/?$)",
    re.IGNORECASE,
)
_PERSONAL_PARAMETER = re.compile(
    r"(?<=[?&;])((?=\w*(user|learner|student|actor|mail|token|auth|sess|registration|login"
    r"|account))\w*|uid|name)=[^&#]*&?|(?<=//)[^/@]*@",
    re.IGNORECASE,
)
_MOODLE_MODULE = re.compile(r"/mod/(\w+)/view\.php\?(?:[^?#]*&)?id=(\d+)[^#]*(#.*)?")
_MOODLE_SECTION = re.compile(r"/course/section\.php\?id=(\d+)")
_MOODLE_OTHER_PAGE = re.compile(
    r"/(course|user|badges|calendar|notes|grade|group|question|admin|search|blog|report|my)"
    r"/[\w/]+\.php|/mod/[\w/]+\.php\?\w+=|/review\.php"
)
MOODLE_ID_KIND = "course module"


def parse_object(statement: dict[str, Any]) -> LogItem:
    """Return the statement's activity, with its course and its parent."""
    context = statement.get("context")
    related = context.get("contextActivities") if isinstance(context, dict) else None
    course, parent = "", None
    for role in ("parent", "grouping") if isinstance(related, dict) else ():
        activities = related.get(role) if related else None
        for activity in activities if isinstance(activities, list) else [activities]:
            activity_type = get_activity_type(activity)
            if activity_type == "course":
                course = course or get_nested_text(activity, "id")
            elif (
                role == "parent" and activity_type != "section" and get_nested_text(activity, "id")
            ):
                parent = parent or _parse_activity(activity, "")
    item = _parse_activity(statement["object"], course)
    # A discussion that belongs to a lecture is no view of the lecture.
    return item._replace(parent=parent) if parent and (item.names or item.titles) else item


def get_activity_type(activity: object) -> str:
    """Return the last segment of the activity's type IRI."""
    return get_last_segment(get_nested_text(activity, "definition", "type"))


@lru_cache(2**10)
def get_last_segment(iri: str) -> str:
    """Return the end of `iri` in lower case. Vocabularies that differ in the rest agree on it."""
    return iri.rstrip("/").rpartition("/")[2].rpartition("#")[2].lower()


def _parse_activity(activity: Any, course: str) -> LogItem:
    definition = activity.get("definition")
    names = definition.get("name") if isinstance(definition, dict) else None
    spellings = names.values() if isinstance(names, dict) else [names]
    titles = tuple(filter(None, map(get_nested_text, spellings)))
    return _build_item(get_nested_text(activity, "id"), titles, get_activity_type(activity), course)


@lru_cache(2**16)
def _build_item(iri: str, titles: tuple[str, ...], activity_type: str, course: str) -> LogItem:
    url, course = (_PERSONAL_PARAMETER.sub("", text).rstrip("?&") for text in (iri, course))
    if block := parse_page_item(url, ""):
        return block._replace(keys=(url, *block.keys), titles=titles)
    # Without names and titles, an item joins only a lecture that lists its whole IRI.
    item = LogItem(url, keys=(url, url.rstrip("/")), course=course, is_content=False)
    if module := _MOODLE_MODULE.search(url):
        return _build_module_item(item, module, titles, activity_type)
    if section := _MOODLE_SECTION.search(url):
        return item._replace(names=(f"section-{section[1]}",))
    is_lecture = _MEDIA_TYPE.fullmatch(activity_type) or activity_type in ("lecture", "lesson")
    if not is_lecture and (_MOODLE_OTHER_PAGE.search(url) or _PERSONAL_RECORD.search(url)):
        return item
    *prefix, name = re.split(r"[/:#=]", url.rstrip("/"))
    item = item._replace(id_kind=prefix[-1] if prefix else "")
    names = (unquote(name),)
    if not activity_type or _CONTENT_TYPE.fullmatch(activity_type):
        return item._replace(names=names, titles=titles, is_content=bool(url))
    if _UNJOINABLE_TYPE.search(activity_type):
        return item
    is_other_numbering = name.isdigit() and _ASSESSMENT_TYPE.search(activity_type)
    return item._replace(names=() if is_other_numbering else names, titles=titles)


def _build_module_item(
    item: LogItem, module: re.Match[str], titles: tuple[str, ...], activity_type: str
) -> LogItem:
    module_type, module_id, fragment = module.groups()
    # A submission, session or question has the module's URL but a title of its own.
    is_part = bool(fragment) or activity_type == "cmi.interaction"
    is_content = is_content_module(module_type) and activity_type != "cmi.interaction"
    return item._replace(
        id=item.id.partition("#")[0],
        names=(module_id,),
        titles=() if is_part else titles,
        is_content=is_content,
        id_kind=MOODLE_ID_KIND,
    )
