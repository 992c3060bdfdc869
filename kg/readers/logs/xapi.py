"""xAPI statements: JSON Lines, arrays, or the pages that a learning record store returns."""

import hashlib
import re
from typing import Any

from kg.readers.logs.events import SKIP_NO_LEARNER, SKIP_NOT_A_VIEW, EventLog, Learner, LogFormat
from kg.readers.logs.streams import LogStream, get_nested_text
from kg.readers.logs.xapi_activities import (
    MOODLE_ID_KIND,
    get_activity_type,
    get_last_segment,
    parse_object,
)

# Vocabularies differ in a verb's IRI, but agree on its last segment.
_OPEN_VERBS = {
    *("played", "play", "watched", "watch", "viewed", "view", "experienced", "experience"),
    *("launched", "resumed", "accessed", "access", "opened", "open", "read", "started", "start"),
    *("listened", "listen", "attended", "consumed", "consume", "navigated", "navigatedto"),
}
_PROGRESS_VERBS = {
    "paused",
    "seeked",
    "skipped-forward",
    "progressed",
    "completed",
    "complete",
    "finished",
}
_AUTHORING_VERBS = {
    *("create", "created", "authored", "author", "edit", "edited", "update", "updated"),
    *("modified", "delete", "deleted", "published", "imported"),
}
# Learners also create files, notes, posts, wiki pages and submissions.
_AUTHORED_TYPE = re.compile(
    r"course(-category|-completion-criteria)?|section|module|unit|lesson|lecture|chapter|book"
    r"|page|video|slide-deck|assessment|quiz"
)
_ENDING_POINT = "http://id.tincanapi.com/extension/ending-point"
_LOGGED_IN_AS = "https://yetanalytics.com/profiles/prepositions/concepts/context-extensions/as"
_LEADING_COMMENTS = re.compile(r"\A((#|//|```).*\n)+")
_EMPTY_PAGE = re.compile(r'\{[^{]*"statements"\s*:\s*\[\s*\]')
_REQUIRED_FIELDS = [re.compile(rf'"{name}"\s*:\s*\{{') for name in ("actor", "verb", "object")]


def _detect_format(stream: LogStream) -> bool:
    prefix = _LEADING_COMMENTS.sub("", stream.prefix)
    is_json = prefix.startswith(("[", "{")) or '{"' in prefix.partition("\n")[0]
    has_fields = is_json and all(field.search(stream.prefix) for field in _REQUIRED_FIELDS)
    return has_fields or bool(_EMPTY_PAGE.match(stream.prefix))


def _read_log(stream: LogStream, log: EventLog) -> None:
    for record in stream.iterate_records(log.skip_report, list_name="statements"):
        log.event_count += 1
        wrapped = record.get("statement") or record.get("_source")  # as stores dump them
        statement = wrapped if isinstance(wrapped, dict) else record
        verb = get_last_segment(get_nested_text(statement, "verb", "id"))
        target = statement.get("object")
        if verb == "voided" and get_nested_text(target, "id"):
            log.voided_ids.add(_hash_statement_id(get_nested_text(target, "id")))
        is_activity = get_nested_text(target, "objectType") in ("", "Activity") and get_nested_text(
            target, "id"
        )
        actor = statement.get("actor")
        log.personal_names.add(get_nested_text(actor, "name"))
        if is_activity:
            _record_staff(statement, verb, log)
        if not is_activity or not (verb in _OPEN_VERBS or verb in _PROGRESS_VERBS):
            log.record_skip(SKIP_NOT_A_VIEW)
        elif record.get("voided") is True:
            log.record_skip("voided later")
        elif not (learners := _parse_learners(actor, log)):
            log.record_skip(SKIP_NO_LEARNER)
        else:
            item, statement_id = parse_object(statement), get_nested_text(statement, "id")
            time = get_nested_text(statement, "timestamp") or get_nested_text(statement, "stored")
            is_open_event = verb in _OPEN_VERBS
            if verb == "navigated":
                # Open edX also sends "next unit" and "previous unit" on leaving a sequence.
                target_tab = get_nested_text(statement, "context", "extensions", _ENDING_POINT)
                is_open_event = not target_tab.endswith(" unit")
                if not item.namespace and get_activity_type(target) == "link":
                    item = item._replace(is_content=False)  # a link that leaves the course
            for learner in learners:
                log.add_view(
                    learner,
                    item,
                    time,
                    log.event_count,
                    is_open_event,
                    _hash_statement_id(statement_id) if statement_id else 0,
                )


def _record_staff(statement: dict[str, Any], verb: str, log: EventLog) -> None:
    """Add to `log.staff` the statement's instructors, and its actor if only staff can do this."""
    context = statement.get("context")
    instructor = context.get("instructor") if isinstance(context, dict) else None
    if not (instructor or verb in _AUTHORING_VERBS or verb in ("locked", "unlocked", "login")):
        return
    item, activity_type = parse_object(statement), get_activity_type(statement["object"])
    actor = _parse_agent(statement.get("actor"))
    staff = []
    # Moodle names whoever triggered the event as the instructor, even a learner.
    if not re.search("group|workshop|peer", f"{verb} {activity_type}"):
        members = instructor.get("member") if isinstance(instructor, dict) else None
        agents = [instructor, *members] if isinstance(members, list) else [instructor]
        staff = [agent for agent in map(_parse_agent, agents) if agent != actor]
    if verb == "login":
        extensions = context.get("extensions") if isinstance(context, dict) else None
        is_staff = isinstance(extensions, dict) and _LOGGED_IN_AS in extensions
    elif verb in ("locked", "unlocked"):
        is_staff = activity_type == "submission"
    elif item.id_kind == MOODLE_ID_KIND:  # learners "create" a meeting by joining it first
        is_staff = verb in _AUTHORING_VERBS and bool(item.titles) and activity_type != "meeting"
    else:
        is_material = item.is_content or activity_type not in ("page", "video")
        is_staff = (
            verb in _AUTHORING_VERBS
            and is_material
            and bool(_AUTHORED_TYPE.fullmatch(activity_type))
        )
    course = item.course or (item.id if activity_type == "course" else "")
    for person in filter(None, [*staff, actor] if is_staff else staff):
        log.add_staff(person.identity, course)


def _parse_learners(actor: object, log: EventLog) -> list[Learner]:
    """Return the agent or identified group, or else the members of an anonymous group."""
    if learner := _parse_agent(actor):
        return [learner]
    members = actor.get("member") if isinstance(actor, dict) else None
    if not isinstance(members, list):
        return []
    log.personal_names.update(get_nested_text(member, "name") for member in members)
    return list(filter(None, map(_parse_agent, members)))


def _parse_agent(actor: object) -> Learner | None:
    if name := get_nested_text(actor, "account", "name"):
        site = get_nested_text(actor, "account", "homePage").rstrip("/")
        return Learner(f"account {site} {name}", name, site)
    if mailbox := get_nested_text(actor, "mbox"):
        digest = hashlib.sha1(mailbox.lower().encode(), usedforsecurity=False).hexdigest()
        return Learner(f"mbox {digest}", mailbox)
    if digest := get_nested_text(actor, "mbox_sha1sum"):
        return Learner(f"mbox {digest.lower()}", digest)
    if openid := get_nested_text(actor, "openid"):
        return Learner(f"openid {openid}", openid)
    return None


def _hash_statement_id(statement_id: str) -> int:
    digest = hashlib.blake2b(statement_id.lower().encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


XAPI = LogFormat("xAPI statements", _detect_format, _read_log)
