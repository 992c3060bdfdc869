"""The names, labels and metadata with which authors mark answers and staff-only content."""

import re
from collections.abc import Iterable, Mapping

from kg.readers.bundles import parse_word_set

HIDDEN_REASON = "hidden from learners"
MAX_LABEL_LENGTH = 120
STAFF_ROLES = "staff|instructors?|teachers?|tutors?|lecturers?|facilitators?|trainers?"  # regex

_STAFF = rf"(?:{STAFF_ROLES}|graders?)"
_STAFF_CONTENT = (
    rf"(?:(?:{_STAFF}|speakers?|presenters?)(?:'s|’s)?[-_ ]?(?:only|notes?)"
    rf"|notes? (?:for|to) (?:the )?{_STAFF}|for {_STAFF} only|mark(?:ing)?[-_ ]?scheme)"
)
_WITHHELD_NAME = re.compile(
    r"(?:(?:detailed|exercise|quiz|question|problem|model|sample|correct|hidden|callout|tag"
    r"|webex|admonition)[-_:]?)?(?:solutions?|answers?|soln)"
    r"(?:[-_]?(?:key|box|block|text|content|body|container|wrapper|only))?(?:[-_]?\d[\w.-]*)?"
    rf"|{_STAFF_CONTENT}",
    re.I,
)
_ANSWER_WORDS = parse_word_set(
    "answer answers solution solutions soln solución soluciones solucion respuesta respuestas "
    "réponse réponses corrigé corrigés lösung lösungen loesung musterlösung lösungsvorschlag "
    "antwort antworten soluzione soluzioni risposta risposte solução soluções resposta respostas "
    "gabarito oplossing oplossingen antwoord antwoorden uitwerking lösning løsning svar facit "
    "ratkaisu vastaus rozwiązanie odpowiedź řešení odpověď решение решения ответ ответы "
    "відповідь çözüm çözümü cevap cevabı λύση απάντηση jawaban الحل الإجابة الجواب "
    "פתרון תשובה उत्तर 정답 해답 풀이"
)
_EXERCISE_WORDS = parse_word_set(
    "exercise exercises challenge challenges quiz homework assignment question questions task "
    "tasks practice ejercicio ejercicios pregunta exercice exercices aufgabe aufgaben übung "
    "übungen frage esercizio esercizi exercício exercícios opgave oefening zadanie задача "
    "задание упражнение 练习 练习题 习题 練習 演習"
)
# Words that accompany an answer word in a label. Any other word makes the label a topic.
_LABEL_WORDS = _EXERCISE_WORDS | parse_word_set(
    "click tap press here to for of the a an me my your our this and or with if you are stuck "
    "show see reveal view check open expand toggle hide display unfold get compare read look at "
    "key model sample suggested possible proposed correct full complete detailed short final one "
    "example official reference expected alternative explanation explanations hint hints code "
    "spoiler alert problem problems part step steps activity lab bonus please only after trying "
    "walk through walkthrough discussion "
    "when done ready is it s python r q b c d ex "
    "ver mostrar haz haga clic clique aquí aqui para la las el del al o os da do de "
    "voir afficher cliquez cliquer ici pour le les l du "
    "anzeigen zeigen einblenden aufklappen klicken klicke hier sie die der zur zu zum für um sehen "
    "mostra vedi clicca qui per vedere il toon bekijk klik het voor visa vis näytä pokaż zobrazit "
    "показать посмотреть нажмите чтобы увидеть показати göster lihat عرض إظهار 보기 확인"
)
_CJK_LABEL = re.compile(
    r"(?:点击|點擊|单击|此处|这里|查看|显示|顯示|展开|展開|参考|參考|练习|习题|クリックして|模範)*"
    r"(?:答案|解答|题解|答え|正解)(?:例|与解析|和解析|を見る|を表示|はこちら)?"
)
_STAFF_LABEL = re.compile(rf"\W*{_STAFF_CONTENT}\W*", re.I)
_REVEAL_PROMPT = re.compile(
    r"\W*(?:click|tap|reveal|show)\b.*\b(?:solution|answer)s?(?: (?:in|to|for|using|with)\b|\W*$)",
    re.I,
)
_CONDITION_WORD = re.compile(rf"{_STAFF}|solutions?|answers?|sols?")
_TRUE, _FALSE = parse_word_set("true yes on 1"), parse_word_set("false no off 0")
_PRIVATE = parse_word_set(
    "draft hidden private unpublished staff instructor instructors teacher teachers staff_only"
)
_HIDING_VALUES = {
    **dict.fromkeys(parse_word_set("draft hidden private unlisted unpublished headless"), _TRUE),
    **dict.fromkeys(
        parse_word_set("staff_only instructor_only instructors_only teacher_only"), _TRUE
    ),
    **dict.fromkeys(parse_word_set("published publish visible public"), _FALSE),
    **dict.fromkeys(parse_word_set("status visibility audience access"), _PRIVATE),
}


def is_withheld_name(name: str) -> bool:
    """Return whether a class, id, tag or directive `name` marks an answer or a staff note."""
    return bool(_WITHHELD_NAME.fullmatch(name))


def is_staff_name(name: str) -> bool:
    """Return whether `name` is a staff role, as in ``::: instructor``."""
    return bool(re.fullmatch(_STAFF, name, re.I))


def is_withheld_label(label: str) -> bool:
    """Return whether the `label` of a box or a toggle announces an answer or a staff note."""
    if len(label) > MAX_LABEL_LENGTH:
        return False
    prefix = _remove_subtitle(label)
    return bool(
        _matches_answer_label(label)
        or _matches_answer_label(prefix)
        or _STAFF_LABEL.fullmatch(prefix)
        or _REVEAL_PROMPT.match(label)
    )


def is_withheld_heading(heading: str, previous_headings: Iterable[str]) -> bool:
    """Return whether `heading` opens a section of answers. "Solutions" alone may be a topic."""
    if len(heading) > MAX_LABEL_LENGTH:
        return False
    heading = _remove_subtitle(heading)
    if _STAFF_LABEL.fullmatch(heading):
        return True
    if not _matches_answer_label(heading):
        return False
    tokens = _split_words(heading)
    # "Questions and answers" and "Check your solution" head text that learners work with.
    if "your" in tokens or (tokens[0] not in _ANSWER_WORDS and {"and", "with"} & set(tokens)):
        return False
    context = [token for text in previous_headings for token in _split_words(text)[:1]]
    return tokens[-1] == "key" or not _EXERCISE_WORDS.isdisjoint([*tokens, *context])


def is_staff_condition(expression: str) -> bool:
    """Return whether a build condition, such as ``not student``, excludes the learners' edition."""
    is_negated = False
    for token in _split_words(expression):
        if token in ("not", "unless", "hide", "no"):
            is_negated = not is_negated
        elif _CONDITION_WORD.fullmatch(token):
            return is_negated == bool(re.search(r"==\s*false|!=\s*['\"]", expression, re.I))
        elif token in ("student", "students", "learner", "learners"):
            return is_negated != ("!=" in expression)
        elif token in ("and", "or"):
            is_negated = False
    return False


def is_hidden_page(metadata: Mapping[str, object]) -> bool:
    """Return whether a page's front matter keeps it from learners."""
    return any(
        isinstance(value, str | int)
        and str(value).lower() in _HIDING_VALUES.get(key.lower().replace("-", "_"), ())
        for key, value in metadata.items()
    )


def _remove_subtitle(label: str) -> str:
    """Return "Solution" of "Solution: sorting a list"."""
    return re.split(r"""[:：("“]| [-–—] """, label.lstrip(":( "), maxsplit=1)[0]


def _matches_answer_label(label: str) -> bool:
    tokens = [token for token in _split_words(label) if token not in _LABEL_WORDS]
    return bool(tokens) and all(
        token in _ANSWER_WORDS or _CJK_LABEL.fullmatch(token) for token in tokens
    )


def _split_words(text: str) -> list[str]:
    return re.findall(r"(?:[^\W\d_]|[\u0900-\u0963])+", text.lower())
