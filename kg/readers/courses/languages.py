"""Language tags, as in ``talk.en``, ``talk_pt-BR``, ``talk [French]`` and ``zh-CN/``."""

import re

from kg.readers.bundles import parse_word_set

_NAME_BY_CODE = dict(
    entry.split(":")
    for entry in parse_word_set(
        "af:afrikaans ar:arabic bg:bulgarian bn:bengali ca:catalan cs:czech da:danish de:german "
        "el:greek en:english es:spanish et:estonian fa:persian fi:finnish fr:french gu:gujarati "
        "he:hebrew hi:hindi hr:croatian hu:hungarian hy:armenian id:indonesian it:italian "
        "ja:japanese ka:georgian kk:kazakh kn:kannada ko:korean lt:lithuanian lv:latvian "
        "ml:malayalam mr:marathi ms:malay my:burmese ne:nepali nl:dutch no:norwegian pl:polish "
        "ps:pashto pt:portuguese ro:romanian ru:russian sk:slovak sl:slovenian sq:albanian "
        "sr:serbian sv:swedish sw:swahili ta:tamil te:telugu th:thai tl:tagalog tr:turkish "
        "uk:ukrainian ur:urdu uz:uzbek vi:vietnamese zh:chinese"
    )
)
_CODE_BY_TAG = {
    **{spelling: code for code, name in _NAME_BY_CODE.items() for spelling in (code, name)},
    **{"eng": "en", "spa": "es", "fra": "fr", "fre": "fr", "deu": "de", "ger": "de", "ita": "it"},
    **{"rus": "ru", "jpn": "ja", "kor": "ko", "zho": "zh", "chs": "zh", "cht": "zh", "中文": "zh"},
}
# These codes are no common word or abbreviation in a title.
_UNAMBIGUOUS_CODES = {"en", "es", "fr", "de", "pt", "ru", "zh", "ja", "ko", "nl"}
_TAG = r"(\w+?)(?:[-_](?:[a-z]{2}|\d{3}|han[st]|orig|auto)| \([\w -]+\))?"
_LANGUAGE_TAG = re.compile(r"[a-z]{2}([-_][A-Za-z]{2,4})?|[a-z]{3}[-_][A-Z]{2}")


def parse_language_tag(tag: str) -> str:
    """Return the ISO 639-1 code for a language `tag` or name, or "" if it is none."""
    match = re.fullmatch(_TAG, tag, re.I)
    return _CODE_BY_TAG.get(match[1].lower(), "") if match else ""


def split_language(stem: str) -> tuple[str, str]:
    """Return `stem` without its trailing language tag, and the code of that language."""
    for separator in re.finditer(r"\.| ?[\[(]| - |[-_]", stem):
        tag = stem[separator.end() :]
        if separator[0][-1] in "[(":
            tag = tag[:-1] if tag.endswith(("]", ")")) else ""
        if separator.start() and (code := parse_language_tag(tag)):
            return stem[: separator.start()], code
    return stem, ""


def is_ambiguous_language_tag(path: str, code: str) -> bool:
    """Return whether `path` may contain `code` as an ordinary word, as ``intro-to-ml`` does."""
    name = _NAME_BY_CODE[code]
    if re.search(rf"[.\[(]({code}|{name})\b| - {name}\b", path, re.I):
        return False
    return code not in _UNAMBIGUOUS_CODES or name in path.lower()


def get_primary_language(tag: str) -> str:
    """Return "pt" for "pt-BR" or "pt_br"."""
    return normalize_language_tag(tag).partition("_")[0]


def is_language_directory(name: str) -> bool:
    """Return whether the directory name `name` has the form of a language tag or name."""
    return bool(_LANGUAGE_TAG.fullmatch(name) or parse_language_tag(name))


def normalize_language_tag(tag: str) -> str:
    """Return "pt_br" for "pt-BR"."""
    return tag.strip().lower().replace("-", "_")
