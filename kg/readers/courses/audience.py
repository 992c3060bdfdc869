"""Classify the groups and release dates that a platform's access rules refer to."""

import re
import time
from datetime import UTC, datetime
from enum import Enum, auto

from kg.readers.documents.visibility import STAFF_ROLES

MAX_RELEASE_DELAY_SECONDS = 10 * 365 * 86_400

_STAFF_NOUN = (
    rf"{STAFF_ROLES}|faculty|personnel|teaching team|course team|"
    r"(?:professor|moderator|marker|grader|"
    r"examiner|assessor|assistant|demonstrator|mentor|author|editor|manager|admin|administrator|"
    r"ta|gta|professeur|enseignante?|formateur|tuteur|docente|profesore?|professore|tutore)s?|"
    r"lehrer|lehrende|lehrkräfte|dozent|dozenten|dozierende|tutoren|mitarbeiter|profesorado|"
    r"docenti|docenten|insegnanti|преподаватели|учителя|教师|老师|助教|教員"
)
_LEARNER_NOUN = (
    r"(?:student|learner|participant|pupil|trainee|[ée]tudiante?|élève|estudiante|alumno|aluno)s?|"
    r"studenten|studenti|studierende|teilnehmer|schüler|студенты|学生"
)
# The staff noun must be the head of the name: "Tutor group A" and "Teacher training" are classes.
_STAFF_NAME = re.compile(
    rf"\b(?!(?:tutor|mentor) group\b)(?:{_STAFF_NOUN})"
    r"(?: (?:only|team|group|members?|access|area|notes|materials?|resources|\d+))*$"
)
_STAFF_WORD = re.compile(rf"\b(?:is)?(?:{_STAFF_NOUN})(?:id)?\b")
_LEARNER_WORD = re.compile(rf"\b(?:{_LEARNER_NOUN})\b")
_ALL_LEARNERS = re.compile(rf"(?:all )?(?:{_LEARNER_NOUN})")
_CLASS_NAME = re.compile(
    r"\b(?:groups?|groupe|gruppe|grupo|cohorts?|class|classe|klasse|section|labs?|seminar|team|"
    r"tutorial|track|stream|year|level|[a-z]|[a-z]?\d+[a-z]?)\b"
)


class Audience(Enum):
    """The users who satisfy an access condition."""

    STAFF = auto()
    ALL_LEARNERS = auto()
    SOME_LEARNERS = auto()
    UNKNOWN = auto()


def classify_group(name: str) -> Audience:
    """Infer a group's members from its `name`, since exports need not list them."""
    name = _normalize_name(name)
    if _ALL_LEARNERS.fullmatch(name):
        return Audience.ALL_LEARNERS
    if _LEARNER_WORD.search(name):
        return Audience.SOME_LEARNERS
    if _STAFF_NAME.search(name):
        return Audience.STAFF
    return Audience.SOME_LEARNERS if _CLASS_NAME.search(name) else Audience.UNKNOWN


def classify_profile_value(value: str) -> Audience:
    """Infer who has a user profile `value`, such as "Staff" or "@student.example.edu"."""
    value = _normalize_name(value)
    if _LEARNER_WORD.search(value):
        return Audience.ALL_LEARNERS
    return Audience.STAFF if _STAFF_WORD.search(value) else Audience.UNKNOWN


def is_postponed_indefinitely(release_time: float, course_start: float = 0) -> bool:
    """Return whether a Unix `release_time` is late enough, such as 2099, to mean "hidden"."""
    return release_time > max(time.time(), course_start) + MAX_RELEASE_DELAY_SECONDS


def parse_release_time(text: str) -> float:
    """Return the Unix time of the ISO 8601 date that `text` starts with, or 0 without one."""
    try:
        return datetime.fromisoformat(text.strip()[:10]).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return 0


def _normalize_name(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name[:255].lower()))
