"""Classification of Moodle's activity modules and log events."""

import re
import unicodedata
from functools import lru_cache

_CONTENT_MODULE = re.compile(
    r"page|resource|book|lesson|url|folder|label|scorm|imscp|h5pactivity|hvp|lti|tab|exescorm"
    r"|exeweb|opencast|kalvidres|kalvidpres|(panopto|mediasite|echo360|vimeo|youtube)\w*"
    r"|(super|interactive)?video(file|time|stream|js|player)?"
)
# The same modules as a report names them in English, Spanish, French, German, Portuguese,
# Italian and Dutch.
_CONTENT_LABEL = re.compile(
    r"page|p[aá]gina|textseite|seite|file|archivo|fichier|datei|arquivo|ficheiro|bestand"
    r"|book|libro|livre|buch|livro|boek|lesson|lección|leçon|lektion|lição|lezione|les"
    r"|url|link(/url)?|folder|carpeta|dossier|verzeichnis|pasta|cartella|map"
    r"|external tool|herramienta externa|outil externe|externes tool|interactive content"
    r"|.*\b(scorm|ims|h5p)\b.*|(kaltura )?v[ií]d[eé]o( resource| time)?",
    re.IGNORECASE,
)
_VIEW_EVENT_NAME = re.compile(
    r"(course module|chapter|content page) viewed|(módulo de curso|capítulo) visto"
    r"|(module de cours|chapitre) consulté|(kursmodul|aktivität|kapitel) (angezeigt|aufgerufen)"
    r"|(módulo d[eo] curso|capítulo) visualizado|visualizzato (modulo( del)? corso|capitolo)"
    r"|(cursusmodule|hoofdstuk) bekeken",
    re.IGNORECASE,
)

# Events that need a teacher's capabilities. Learners also trigger "User graded", grade item
# updates, workshop assessments and self-enrolment, so those are not listed.
_STAFF_DESCRIPTION = re.compile(
    r" (has )?(?:"
    r"(created|updated|deleted) (the '\w+' activity|section number|the course with|the chapter"
    r"|the override|the folder activity|(a new|the) slot)"
    r"|(created|updated|deleted|moved) (a|the) [\w /]{1,30} page with the id \S+ (in the lesson|to)"
    r"|restored (the|old) course|created a backup of the course|started the reset of the course"
    r"|(graded|marked) the (submission|essay) |manually graded the question|regraded quiz attempt"
    r"|(un)?locked the submission|granted an extension|set the workflow state|revealed identities"
    r"|downloaded all the submissions|overrode the completion state|switched the phase"
    r"|exported grades|(imported|exported) questions|logged in as the user"
    r"|had their attempt with id \S+ previewed"
    r"|viewed the (grading (form|table)|edit page for the quiz|grader report|singleview report"
    r"|(live )?log report|course participation report|outline activity report)"
    r"|viewed the report '\w+' for the quiz"
    r"|enrolled the user with id \S+ using the enrolment method 'manual'"
    r")"
)
_STAFF_EVENT_NAME = re.compile(
    r"(course|course module|course section|chapter) (created|updated|deleted|restored)"
    r"|the submission has been graded\.?|grading (form|table) viewed|question manually graded"
    r"|grader report viewed|(live )?log report viewed|quiz (edit page|report) viewed"
    r"|user logged in as another user"
    r"|módulo d[eo] curso (creado|actualizado|eliminado|criado|atualizado)"
    r"|module de cours (créé|modifié|supprimé)|kursmodul (erstellt|angelegt|geändert|aktualisiert)",
    re.IGNORECASE,
)
# Moodle's standard roles 1, 3 and 4: manager, teacher and non-editing teacher.
_STAFF_ROLE_ASSIGNMENT = re.compile(
    r" assigned the role with id '[134]' to the user with id '(\d+)"
)
_COURSE_CONTEXT = re.compile(r"(course|curso|cours|kurs|corso|cursus)\s?:", re.IGNORECASE)
_IMPERSONATION = re.compile(r"(.+?) (?:as|como|en tant que|als|come|jako|som|как) \S")


def is_content_module(module_type: str) -> bool:
    """Return whether a module type, such as ``page``, presents teaching material."""
    return bool(_CONTENT_MODULE.fullmatch(module_type))


def is_content_label(label: str) -> bool:
    """Return whether a module type's display name, such as ``Fichier``, is a content module's."""
    return bool(_CONTENT_LABEL.fullmatch(unicodedata.normalize("NFC", label)))


@lru_cache(2**10)
def is_view_event(event_name: str) -> bool:
    """Return whether `event_name` is that of opening a module, a book chapter or a lesson page."""
    return bool(_VIEW_EVENT_NAME.match(unicodedata.normalize("NFC", event_name)))


def is_staff_event(event_name: str, action: str) -> bool:
    """Return whether only staff can trigger the event. `action` follows the description's user."""
    return bool(_STAFF_DESCRIPTION.match(action) or _STAFF_EVENT_NAME.fullmatch(event_name))


def find_appointed_user(context: str, action: str) -> str:
    """Return the id of the user to whom `action` assigns a staff role in a course, if any."""
    match = _STAFF_ROLE_ASSIGNMENT.match(action)
    return match[1] if match and _COURSE_CONTEXT.match(context) else ""


@lru_cache(2**16)
def find_impersonator(user_cell: str) -> str:
    """Return ``Max Orr`` for ``Max Orr as Ann Lee``, and an empty string for a plain name."""
    return match[1] if (match := _IMPERSONATION.match(user_cell)) else ""
