"""Detection of answer keys, by the path of a file or the title of a published item."""

import posixpath
import re
from collections.abc import Callable, Container

from kg.readers.courses.outline import OutlineCourse, ReaderContext
from kg.readers.documents.visibility import is_withheld_heading, is_withheld_name

ANSWERS = "of answers"

_TASK = (
    r"(?:(?:hw|homework|quiz|quizze|exam|midterm|(?<!the )final|test|assignment|pset|problem ?set"
    r"|exercise|lab|worksheet|ejercicio|examen|tarea|exercice|exercicio|esercizi|ubung|uebung"
    r"|aufgabe|klausur)(?:s|en|n)?"
    # Without a number these start ordinary titles, such as "Challenges and solutions".
    r"|(?:ps|ex|td|tp|sheet|blatt|tutorial|practical|practice|challenge|project|discussion"
    r"|recitation|problem|question|task)(?= \d))"
)
_SOLUTION = (
    r"(?:solutions?|solucion(?:es)?|solucao|solucoes|soluzion[ei]|lo?e?sung(?:en)?"
    r"|oplossing(?:en)?|решени[ея])"
)
_ANSWER = r"(?:answers?|respuestas?|respostas?|reponses?|antworten|risposte|ответы)"
_INDEX = r"(?: (?:\d+|[a-z]|[ivx]+)\b){0,4}"
_SEQUENCE = re.compile(r"\b(?:\d+|week|day|ch|chapter|unit|module|lesson|lecture|part|all)\b")
_ANSWER_NAME = re.compile(
    r"\banswer ?(?:keys?|sheets?)\b|\bmark(?:ing)? ?(?:schemes?|guides?)\b|\bsolns?\b"
    r"|\bgrading (?:keys?|guides?|rubrics?|notes)\b|\bsolutions? (?:keys?|manuals?)\b"
    r"|\b(?:model|sample|worked|with) answers?\b|\b(?:sample|worked|with) solutions?$"
    rf"|\b{_TASK}{_INDEX} ?(?:and |with )?(?:{_SOLUTION}|{_ANSWER}|sols?|ans|solved)\b"
    rf"|\b{_TASK}{_INDEX} ?(?:keys?|rubrics?){_INDEX}$"
    rf"|\b(?:{_SOLUTION}|{_ANSWER}|sols?) ?(?:(?:to|for|of|de|zu|zum|zur) )?(?:the )?{_TASK}\b"
    r"|\d sols?$|\bsols? \d|\b(?:musterlo?e?sung(?:en)?|solucionario|gabaritos?|corriges?)\b"
    r"|答案|习题解答|習題解答|解答例|模範解答|정답|^解答$"
)
_ANSWER_SUFFIX = re.compile(rf"(.+) (?:{_SOLUTION}|{_ANSWER}|sols?|solved|(?<=\d )key)")
_SOLUTION_SUBJECT = re.compile(
    r"\b(?:solutes?|solvents?|solubility|dissolve[sd]?|molarity|homogeneous mixtures?|solutos?"
    r"|(?:di)?solventes?|solvants?|solutés?|lösungsmittel|раствор\w*)\b"
    r"|\A(?:\w+ )?solutions? (?:of|in|sets?|to (?:\w+ ){0,2}(?:equations|systems))\b"
    r"|\A(?:series|weak|numerical|exact|analytic(?:al)?|general|optimal|buffer) solutions?\b",
    re.I,
)
_TASK_REFERENCE = re.compile(rf"\b(?:{_TASK}|q) ?\d|\b(?:answers|exercises?|homework)\b", re.I)
_OPENING_LENGTH, _SUBJECT_OPENING_LENGTH = 200, 60
_ASSESSMENT = re.compile(
    r"(?<![a-z])(?:exam|midterm|test|hw|ps|pset|problem[ _-]?set|lab|worksheet|tutorial)(?![a-z])"
)
_FILE_SUFFIX = re.compile(r"\.[a-z]{2,5}")


def is_answer_key(
    names: list[str], known_paths: Container[tuple[str, ...]], read_text: Callable[[], str]
) -> bool:
    """Return whether the file with the normalized path components `names` holds answers.

    `known_paths` holds the components of all documents and directories, so that
    ``stacks_solution`` is recognised beside ``stacks``. `read_text` gives the title and the
    text, which decide where ``solutions`` may be a subject in chemistry or mathematics.
    """
    for depth, name in enumerate(names):
        bare_name = " ".join(_SEQUENCE.sub("", name).split())
        if _ANSWER_NAME.search(name) or re.fullmatch(rf"{_ANSWER}|sols", bare_name):
            return True
        if re.fullmatch(_SOLUTION, bare_name):
            is_likely = not re.fullmatch(r"\d+ \w+(s|en)", name)  # 07-solutions is a chapter
        elif match := _ANSWER_SUFFIX.fullmatch(name):
            is_likely = any(
                (*names[:depth], match[1] + suffix) in known_paths
                for suffix in ("", " exercise", " exercises", " questions", " problems")
            )
        else:
            continue
        text = read_text()
        is_subject = bool(_SOLUTION_SUBJECT.search(text))
        opening = text[: _SUBJECT_OPENING_LENGTH if is_subject else _OPENING_LENGTH]
        if _TASK_REFERENCE.search(f"{' '.join(names)} {opening}"):
            return True
        if is_likely and not is_subject:
            return True
    return False


def skip_if_answer_key(context: ReaderContext, name: str, noun: str = "file") -> bool:
    """Return whether the title or file `name` is that of an answer key, and report it if so.

    The whole name must say so: "Challenges and solutions" is a subject. Published
    "Instructor notes" are the instructor's notes for learners.
    """
    if context.selection.is_included(name):
        return False
    stem, suffix = posixpath.splitext(name.lower())
    label = _ASSESSMENT.sub("quiz", stem if _FILE_SUFFIX.fullmatch(suffix) else name.lower())
    if not is_withheld_heading(label, "") or (is_withheld_name(label) and "note" in label):
        return False
    context.skip_report.record_skip(noun, ANSWERS, name)
    return True


def omit_answer_keys(context: ReaderContext, course: OutlineCourse) -> OutlineCourse:
    """Remove from `course` the lectures whose title is that of an answer key, and return it."""
    for module in course.modules:
        module.lectures = [
            lecture
            for lecture in module.lectures
            if not skip_if_answer_key(context, lecture.title, "item")
        ]
    return course
