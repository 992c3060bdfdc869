"""Speakers' names in captions and transcripts."""

import re
from collections import Counter
from collections.abc import Sequence

from kg.readers.bundles import parse_word_set

_LABEL = re.compile(
    r"(?P<turn>>>+\s*+|-\s++)?(?P<name>[^\W_][^:：!?;=<>\[\]\n]{0,70}?) ?(?::(?:\s++|$)|：\s*+)"
)
_INNER_LABEL = re.compile(r"(?<=[.?!] )([^\W\d][\w '’-]{1,40}): ")
_SENTENCE_END = re.compile(r"(?<!\b\w)(?<!\b(?:dr|mr|ms|st|jr))(?<!\bmrs)(?<!\bprof)[.。] ", re.I)
_GREETING = re.compile(r"(?:Hi|Hello|Hey|Welcome|Good \w+ing|Thanks?|Okay|OK|So|Today|I)\b")
_BRACKETED_LABEL = re.compile(r"[\[(](?P<name>[^\W\d][^\[\]()]{1,50})[\])](?::| [\d:]{4,8})?$")
# As Teams and Otter write a turn: the name and the time, and then the words or a new line.
_TIMED_LABEL = re.compile(r"(?P<name>\w[^:]{0,60}?)\s++\(?(?:\d\d?:)?\d\d?:\d\d\)?:?(?:\s++|$)")
_MEETING_EVENT = re.compile(
    r".{1,60} (?:(?:started|stopped) transcription|(?:joined|left) the meeting)"
)
_AFFILIATION = re.compile(r"\s*+(?:\([^()]*+\)|[|/@].*+|\s[-–]\s.*+|['’]s \w++$)")
_ROLE = re.compile(
    r"(?:(?:unknown|unidentified|male|female|guest) )?(?:professor|prof|instructor|lecturer|teacher"
    r"|student|audience(?: member)?|speaker|narrator|presenter|moderator|host|interviewer"
    r"|participant|ta)(?:[ _]?(?:\d+|[a-z]))?|(?:dr|prof|professor|mr|mrs|ms)\.? \S+(?: \S+)?",
    re.I,
)
_NAME_PARTICLES = parse_word_set("van von de der den del della di da dos du la le bin al el ter y")
_DISCOURSE_WORDS = parse_word_set(
    "definition theorem lemma corollary proposition proof claim example examples exercise problem "
    "question answer solution note remark remember recall reminder warning caution hint tip step "
    "rule law fact idea goal summary conclusion result input output case part chapter section "
    "lecture lesson week topic title first second third next then finally now so again important "
    "objective objectives assumption observation property principle formula equation algorithm "
    "method complexity pros cons advantage advantages disadvantage disadvantages homework q a "
    "option takeaway point recap overview agenda introduction error true false yes no "
    "definición teorema ejemplo nota pregunta paso définition théorème exemple remarque étape "
    "satz beispiel beweis hinweis frage schritt definizione esempio definição exemplo "
    "определение теорема пример 定义 定義 定理 例 例如 例子 例题 注意 问题 证明 总结 答案 提示"
)
_LABEL_WORDS = _DISCOURSE_WORDS | parse_word_set(
    "a an the key main another important worked quick final first second third last next one two "
    "three four five time space learning base our formal side for in open big bonus "
    "best worst average"
)
_NAMED_RESULTS = parse_word_set(
    "theorem lemma rule principle algorithm formula equation property method"
)


def remove_speaker_labels(cues: Sequence[list[str]], is_timed: bool = True) -> list[list[str]]:
    """Return the lines of each cue without ``Name:``. One label alone may be a defined term."""
    labels = [[_match_label(line) for line in lines] for lines in cues]
    speakers = _identify_speakers(labels, is_timed)
    # Meet, Zoom and Teams may also put the name on a line of its own.
    headers = Counter(_match_header(lines, is_timed) for lines in cues)
    is_bracketed = any(header and header[0] in "[(" for header in headers)
    header_count = headers.total() - headers[None]
    has_headers = 4 * header_count >= len(cues) if is_bracketed else 1 < header_count == len(cues)
    return [
        [
            _INNER_LABEL.sub(
                lambda inner: (
                    "" if inner[1] in speakers or _is_role_in_capitals(inner[1]) else inner[0]
                ),
                line[label.end() :] if label and label["name"] in speakers else line,
            )
            for line, label in zip(lines, line_labels, strict=True)
        ][bool(has_headers and _match_header(lines, is_timed)) :]
        for lines, line_labels in zip(cues, labels, strict=True)
    ]


def remove_transcript_labels(lines: Sequence[str]) -> list[str]:
    """Return the `lines` of a document without speakers' names, if it is a transcript."""
    content = [line.strip() for line in lines if line.strip()]
    turns = [turn for line in content if (turn := _match_timed_label(line))]
    names = {turn["name"] for turn in turns}
    starts_at_zero = bool(turns) and bool(re.search(r"\s\(?(?:0?0:)?0?0:\d\d", turns[0][0]))
    if 5 * len(turns) >= len(content) and (
        starts_at_zero or (len(names) < len(turns) and all(" " in name for name in names))
    ):
        return [
            line.strip()[turn.end() :] if (turn := _match_timed_label(line.strip())) else line
            for line in lines
            if not _MEETING_EVENT.fullmatch(line.strip())
        ]
    cleaned = ["".join(cue) for cue in remove_speaker_labels([[line] for line in content], False)]
    if cleaned == content:
        return list(lines)
    # Meet lists the attendees below a heading, and puts a time between the turns.
    return [
        line
        for previous, line in zip(["", *cleaned], cleaned, strict=False)
        if "Attendees" not in (previous, line) and not re.fullmatch(r"[\d:]{5,8}", line)
    ]


def is_person_name(text: str) -> bool:
    """Return whether `text` has the form of a display name and is not a word like "Definition"."""
    tokens = _AFFILIATION.sub("", text).replace(",", " ").split()
    return (
        0 < len(tokens) <= 5
        and not _is_discourse_label(text)
        and all(not token[0].islower() or token in _NAME_PARTICLES for token in tokens)
    )


def _is_role_in_capitals(label: str) -> bool:
    return label.isupper() and bool(_ROLE.fullmatch(label))


def _is_discourse_label(label: str) -> bool:
    tokens = re.findall(r"[^\W\d_]+", label.lower())
    is_named_result = len(tokens) > 1 and tokens[-1] in _NAMED_RESULTS
    is_numbered = bool(tokens) and tokens[0] in _DISCOURSE_WORDS and not label[-1].isalpha()
    return is_named_result or is_numbered or _LABEL_WORDS.issuperset(tokens)


def _match_label(line: str) -> re.Match[str] | None:
    label = _LABEL.match(line) if ":" in line or "：" in line else None
    is_name = label and not _SENTENCE_END.search(label["name"])
    return label if label and is_name and not _is_discourse_label(label["name"]) else None


def _match_timed_label(line: str) -> re.Match[str] | None:
    label = _TIMED_LABEL.match(line) if ":" in line else None
    return label if label and is_person_name(label["name"]) else None


def _match_header(lines: list[str], is_timed: bool) -> str | None:
    """Return the first line of a cue if it holds only a name."""
    line = lines[0]
    if label := _BRACKETED_LABEL.match(line):
        is_header = is_person_name(label["name"]) and (is_timed or line[-1].isdigit())
    else:
        is_header = len(lines) > 1 and " " in line and line[-1].isalpha() and is_person_name(line)
    return line if is_header else None


def _identify_speakers(cues: list[list[re.Match[str] | None]], is_timed: bool) -> set[str]:
    labels = [label for cue in cues for label in cue if label]
    counts = Counter(label["name"] for label in labels)
    # A turn starts with a capital, where an explanation after a term often does not.
    opening = {label["name"] for label in labels if not label.string[label.end() :][:1].islower()}
    names = {name for name in counts if is_person_name(name)}
    full_names = {name for name in names & opening if " " in name}
    roles = {name for name in counts if _ROLE.fullmatch(name)}
    recurring = {name for name in names if counts[name] > 1}
    labelled_count = sum(bool(cue and cue[0]) for cue in cues)
    if not is_timed:
        turn_count = sum(counts[name] for name in recurring & (full_names | roles))
        return names if turn_count and 3 * turn_count >= len(cues) else set()
    marked = {label["name"] for label in labels if (label["turn"] or "")[:1] == ">"} & names
    capitals = {name for name in names & opening if name.isupper() and len(name) > 5}
    greeting = {label["name"] for label in labels if _GREETING.match(label.string, label.end())}
    speakers = roles | marked | capitals | (greeting & names) | (recurring & full_names)
    if speakers or len(recurring & opening) > 1:
        speakers |= recurring & opening
    if 2 * labelled_count > len(cues) and (
        speakers or recurring or (full_names and labelled_count > 1) or len(names & opening) > 1
    ):
        # Meeting software labels every cue, with any display name that a participant typed.
        is_every_cue = labelled_count >= 0.9 * len(cues)
        return speakers | names | {
            cue[0]["name"]
            for cue in cues
            if cue and cue[0] and cue[0]["name"].count(" ") < 3
            and (is_every_cue or counts[cue[0]["name"]] > 1)
        }  # fmt: skip
    is_alternating = len(full_names) > 1 and bool(cues[0] and cues[0][0])
    has_named_speaker = any(not name.isupper() for name in speakers)
    is_whole_file = labelled_count == len(cues)
    return speakers | (
        full_names if is_alternating or has_named_speaker or is_whole_file else set()
    )
