"""Evaluate Moodle's availability trees and role overrides for a learner."""

import json
from functools import cached_property
from typing import Any

from kg.readers.bundles import Bundle, parse_word_set
from kg.readers.courses.audience import (
    Audience,
    classify_group,
    classify_profile_value,
    is_postponed_indefinitely,
)
from kg.readers.courses.moodle.fields import get_field, get_integer
from kg.readers.documents.markup import read_xml
from kg.readers.documents.prose import Element

type Condition = dict[str, Any]

# Core and plugin conditions on time, progress or device, which any learner can satisfy.
_ATTAINABLE_CONDITIONS = parse_word_set(
    "date completion grade relativedate days week coursecompleted sectioncompleted "
    "othercompleted badge xp stash language mobileapp"
)
_IDENTIFYING_FIELDS = parse_word_set("email idnumber username firstname lastname")
_DEFAULT_ARCHETYPES = {"5": "student", "7": "user"}  # by role id, on a standard installation
_PROHIBIT = -1000  # unlike "prevent" (-1), it cannot be overridden in an activity


class AccessRules:
    """The roles and groups of one backup."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def is_available(self, settings: Element) -> bool:
        """Return whether a learner can satisfy the restrictions of a module or section."""
        grouping_id = get_field(settings, "groupingid")
        text = get_field(settings, "availability") or get_field(settings, "availabilityjson")
        try:
            tree = json.loads(text) if text else _convert_legacy_restrictions(settings)
            return not tree or self._is_satisfiable(tree, False, False, grouping_id)
        except ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError:
            return False  # Moodle denies access too when it cannot decode a tree.

    def has_view_capability(self, directory: str, module_name: str) -> bool:
        """Return whether the course's and the activity's role overrides let a learner open it."""
        capabilities = (f"mod/{module_name}:view", f"mod/{module_name}:read")
        overrides = self._read_records(f"{directory}/roles.xml", "override")
        permissions: dict[str, int] = {}
        for override in (*self._course_overrides, *overrides):
            archetype = self._archetypes.get(get_field(override, "roleid"), "")
            is_relevant = get_field(override, "capability") in capabilities
            if is_relevant and archetype in ("student", "user"):
                if (permission := get_integer(override, "permission")) == _PROHIBIT:
                    return False
                permissions[archetype] = permission or permissions.get(archetype, 0)
        return (permissions.get("student") or permissions.get("user", 0)) >= 0

    def _is_satisfiable(
        self, node: Condition, is_negated: bool, is_advertised: bool, grouping_id: str
    ) -> bool:
        """Evaluate `node` as availability/classes/tree.php does, for any one learner.

        `is_advertised` is the root's "show" flag: users who fail the condition still see the
        item's name. It decides for an unknown audience, since staff material is not advertised.
        """
        if "type" in node:
            audience = self._classify_condition(node, grouping_id)
            if is_negated:
                return audience is not Audience.ALL_LEARNERS
            return is_advertised if audience is Audience.UNKNOWN else audience is not Audience.STAFF
        children = node["c"]
        is_negated ^= node["op"].startswith("!")
        show_flags = node.get("showc") or [node.get("show", is_advertised)] * len(children)
        results = [
            self._is_satisfiable(child, is_negated, bool(show_flag), grouping_id)
            for child, show_flag in zip(children, show_flags, strict=True)
        ]
        is_conjunction = node["op"].endswith("&") != is_negated
        return all(results) if is_conjunction or not results else any(results)

    def _classify_condition(self, condition: Condition, grouping_id: str) -> Audience:
        id_ = str(condition.get("id") or "")
        match condition["type"]:
            case "date" if condition.get("d") == ">=":
                is_postponed = is_postponed_indefinitely(float(condition["t"]))
                return Audience.STAFF if is_postponed else Audience.SOME_LEARNERS
            case "role":
                is_learner = self._archetypes.get(id_) in ("student", "user")
                return Audience.ALL_LEARNERS if is_learner else Audience.STAFF
            case "group" if not id_:  # membership of any group
                return Audience.SOME_LEARNERS
            case "group" | "grouping":
                key = condition["type"], id_ or grouping_id
                return self._group_audiences.get(key, Audience.UNKNOWN)
            case "profile":
                return _classify_profile_condition(condition)
            case "user":  # named individuals
                return Audience.STAFF
        is_attainable = condition["type"] in _ATTAINABLE_CONDITIONS
        return Audience.SOME_LEARNERS if is_attainable else Audience.UNKNOWN

    @cached_property
    def _archetypes(self) -> dict[str, str]:
        """The archetype of each role id. A backup defines only the roles that it refers to."""
        archetypes = dict(_DEFAULT_ARCHETYPES)
        for role in self._read_records("roles.xml", "role"):
            short_name = get_field(role, "shortname")
            is_learner = classify_group(short_name) is Audience.ALL_LEARNERS
            archetype = get_field(role, "archetype") or ("student" if is_learner else short_name)
            archetypes[role.get("id", "")] = archetype
        return archetypes

    @cached_property
    def _course_overrides(self) -> list[Element]:
        return self._read_records("course/roles.xml", "override")

    @cached_property
    def _group_audiences(self) -> dict[tuple[str, str], Audience]:
        """The audience of each ("group", id) and ("grouping", id)."""
        audiences: dict[tuple[str, str], Audience] = {}
        for group in self._read_records("groups.xml", "group"):
            audiences["group", group.get("id", "")] = classify_group(get_field(group, "name"))
        for grouping in self._read_records("groups.xml", "grouping"):
            members = {
                audiences.get(("group", (id_.text or "").strip()), Audience.UNKNOWN)
                for id_ in grouping.iter("groupid")
            }
            if members == {Audience.STAFF}:
                audience = Audience.STAFF
            elif members & {Audience.SOME_LEARNERS, Audience.ALL_LEARNERS}:
                audience = Audience.SOME_LEARNERS
            else:
                audience = classify_group(get_field(grouping, "name"))
            audiences["grouping", grouping.get("id", "")] = audience
        return audiences

    def _read_records(self, path: str, tag: str) -> list[Element]:
        file = self._bundle.get_file(path)
        return list(read_xml(file).iter(tag)) if file and file.size else []


def _classify_profile_condition(condition: Condition) -> Audience:
    field, operator = condition.get("sf") or condition.get("cf", ""), condition["op"]
    value = str(condition.get("v", ""))
    if operator == "isequalto" and field in _IDENTIFYING_FIELDS:
        return Audience.STAFF  # one individual
    # A checkbox or a filled field, such as "isstaff", has its meaning in its name.
    is_flag = value.lower() in ("", "0", "1", "yes", "no", "true", "false")
    audience = classify_profile_value(field if is_flag else value)
    if operator in ("doesnotcontain", "isempty") or value.lower() in ("0", "no", "false"):
        return Audience.STAFF if audience is Audience.ALL_LEARNERS else Audience.SOME_LEARNERS
    return audience


def _convert_legacy_restrictions(settings: Element) -> Condition:
    """Build the availability tree of a backup from before Moodle 2.7."""
    conditions: list[Condition] = [
        {
            "type": "profile",
            "sf": get_field(record, "userfield") or get_field(record, "customfield"),
            "op": get_field(record, "operator"),
            "v": get_field(record, "value"),
        }
        for record in settings.iter("availability_field")
    ]
    is_grouped = settings.tag == "section" or get_field(settings, "groupmembersonly") == "1"
    if is_grouped and get_integer(settings, "groupingid"):
        conditions.append({"type": "grouping"})
    return {"op": "&", "c": conditions, "show": get_field(settings, "showavailability") == "1"}
