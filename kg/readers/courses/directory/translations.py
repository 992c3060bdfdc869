"""Detection of directories that hold translations of a repository's documents."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from kg.readers.courses.languages import is_language_directory, parse_language_tag, split_language
from kg.utils.language import detect_language

TRANSLATION = "repeating a lecture in another language"

_CONTAINER = re.compile(r"translations?|translated([-_]\w+)?|i18n|l10n|locales?|langs?", re.I)
_SAMPLE_FILE_COUNT = 3


def find_translations(paths: Sequence[str], read_text: Callable[[str], str]) -> set[str]:
    """Return those of the document `paths` that lie in a directory of translations."""
    translations = _find_container_translations(paths)
    if len(translations) == len(paths):  # The original is in the container too.
        translations = set()
    originals = [path for path in paths if path not in translations]
    return translations | _find_mirrored_translations(originals, read_text)


def _find_container_translations(paths: Sequence[str]) -> set[str]:
    """Find ``translations/es/a.md`` and ``translations/a.es.md``, but not ``translations/a.md``."""
    members: dict[str, list[str]] = defaultdict(list)
    tagged_counts: dict[str, int] = defaultdict(int)
    for path in paths:
        parts = posixpath.splitext(path)[0].split("/")
        for depth, name in enumerate(parts[:-1]):
            if _CONTAINER.fullmatch(name):
                container, child = "/".join(parts[: depth + 1]), parts[depth + 1]
                members[container].append(path)
                if depth + 2 < len(parts):
                    is_tagged = bool(
                        is_language_directory(child) or re.fullmatch("[a-z]{3}", child)
                    )
                else:
                    tag = child.split(".")[-1]
                    is_tagged = bool(split_language(child)[1]) or is_language_directory(tag)
                # A directory for each programming language is no translation.
                tagged_counts[container] += is_tagged and (
                    not name.lower().startswith("lang") or bool(parse_language_tag(child))
                )
                break
    return {
        path
        for container, contained in members.items()
        if 2 * tagged_counts[container] > len(contained)
        for path in contained
    }


def _find_mirrored_translations(paths: Sequence[str], read_text: Callable[[str], str]) -> set[str]:
    """Find ``xx/`` directories that repeat their parent, or ``en/``, in another language."""
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        parts = path.split("/")
        for depth, name in enumerate(parts[:-1], start=1):
            if is_language_directory(name):
                members["/".join(parts[:depth])]["/".join(parts[depth:])] = path

    def detect_sample_language(sample_paths: list[str]) -> str:
        texts = [read_text(path)[:600] for path in sample_paths[:_SAMPLE_FILE_COUNT]]
        return detect_language("\n".join(texts))

    known_paths, translations = set(paths), set[str]()
    for directory, files in members.items():
        parent, name = posixpath.split(directory)
        english = members.get(posixpath.join(parent, "en"), {})
        has_english_sibling = name != "en" and len(english) >= len(files)
        reference = posixpath.join(parent, "en") if has_english_sibling else parent
        mirrored = [
            relative_path
            for relative_path in files
            if posixpath.join(reference, relative_path) in known_paths
        ]
        if 2 * len(mirrored) >= len(files):
            originals = [posixpath.join(reference, relative_path) for relative_path in mirrored]
            language = detect_sample_language([files[relative_path] for relative_path in mirrored])
            is_translation = language != detect_sample_language(originals)
        else:  # The file names are translated too.
            is_translation = has_english_sibling and (
                detect_sample_language(list(files.values())) == parse_language_tag(name) != "en"
            )
        if is_translation:
            translations.update(files.values())
    return translations
