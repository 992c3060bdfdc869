"""Rules that identify staff-only files, learners' data and chat logs."""

import posixpath
import re
import unicodedata

from kg.readers.documents.visibility import STAFF_ROLES

PERSONAL_DATA = "of chat messages or learners' data"

_STAFF = rf"(?:{STAFF_ROLES}|tas?)"
_STAFF_NAME = re.compile(
    rf"\b{_STAFF}(?: s)? (?:only|notes?|guides?|manuals?|version|copy|edition|materials?"
    rf"|resources)\b|^(?:notes |guide )?for {_STAFF}$|^teaching notes$|^private notes$"
    r"|\bdo not (?:share|distribute|publish)\b|教师用书|教师版"
)
_STAFF_DIRECTORY = re.compile(r"staff|instructors?|teachers?|lehrer|profesor(?:es)?|enseignants?")
_UNPUBLISHED_DIRECTORY = re.compile(
    r"private|drafts?|unpublished|hidden|secret|confidential|grades|grading|gradebook|submissions"
)
_LEARNER_DATA_NAME = re.compile(
    r"(?:(?:class|course|student|final|exam|midterm) )?(?:roster|grades|gradebook|attendance)"
    r"|(?:class|student|participants?|attendance) (?:list|report)"
)

_CHAT_NAME = re.compile(
    r"^(?:(?:meeting|zoom|teams|webex|live|public|private|saved|group|class) )*chat"
    r"(?: (?:log|transcript|history|messages))?(?: \d+)*$"
    r"|^gmt \d.*chat\b|\b(?:saved|public|new) chat\b|\b\d{4} \d\d \d\d\b.* chat(?: transcript)?$"
)
_CHAT_LINE = re.compile(
    r"(?:[\d/-]{8,10} )?\d\d?:\d\d:\d\d(?:\t[^\t:]{1,80}:\t|\s+From\s[^:]{1,160}:(?:\s|$))"  # Zoom
    r"|(?i:.{0,60}\bfrom .{1,80} to (?:everyone|all \w+|.{1,80}\((?:privately|direct message)\)))"
    r" ?:"  # Zoom, Webex
    r"|\[?\d\d?[/.]\d\d?[/.]\d{2,4},? \d\d?:\d\d[^\]-]{0,8}[\]-] [^:]{1,60}: "  # messengers
)
_EMAIL_ADDRESS = re.compile(r"\w@[\w-]+\.\w")
_MAX_ROSTER_LINE_WORDS = 10


def normalize_words(name: str) -> str:
    """Return `name` as lower-case words without accents: ``Quiz1Key`` gives ``quiz 1 key``."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)", " ", name)
    name = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", name).casefold()))


def split_path_words(path: str) -> list[str]:
    """Return the normalized words of each directory of `path` and of its stem."""
    return [normalize_words(part) for part in posixpath.splitext(path)[0].split("/")]


def is_staff_only(names: list[str], is_listed: bool) -> bool:
    """Return whether the normalized path components `names` mark a file as not for learners.

    In a table of contents (`is_listed`), a directory such as ``private`` is a subject.
    """
    return (
        any(map(_STAFF_NAME.search, names))
        or any(map(_STAFF_DIRECTORY.fullmatch, names[:-1]))
        or (not is_listed and any(map(_UNPUBLISHED_DIRECTORY.fullmatch, names[:-1])))
    )


def is_learner_data_name(name: str) -> bool:
    """Return whether the normalized stem `name` is that of a roster or a list of grades."""
    return bool(_LEARNER_DATA_NAME.fullmatch(name))


def is_chat_name(name: str) -> bool:
    """Return whether the normalized stem `name` is one that meeting software gives a chat log."""
    return bool(_CHAT_NAME.search(name))


def has_personal_records(lines: list[str]) -> bool:
    """Return whether the non-empty `lines` are mostly chat messages or e-mail addresses."""
    unindented = [line[:400] for line in lines if not line[0].isspace()]
    message_count = sum(bool(_CHAT_LINE.match(line)) for line in unindented)
    address_count = sum(
        len(line.split()) <= _MAX_ROSTER_LINE_WORDS and bool(_EMAIL_ADDRESS.search(line))
        for line in lines
    )
    return 3 * message_count > len(unindented) or 2 * address_count > len(lines)
