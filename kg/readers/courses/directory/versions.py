"""Files that hold one lecture in several formats or languages."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from kg.readers.bundles import RECORDING_SUFFIXES, get_suffix
from kg.readers.courses.directory.file_rules import SOURCE_SUFFIXES
from kg.readers.courses.directory.translations import TRANSLATION
from kg.readers.courses.languages import (
    is_ambiguous_language_tag,
    parse_language_tag,
    split_language,
)
from kg.readers.courses.outline import OutlineLecture, ReaderContext
from kg.readers.documents.formats import (
    CAPTION_SUFFIXES,
    DOCUMENT_READERS,
    HTML_SUFFIXES,
    MARKDOWN_SUFFIXES,
    extract_markdown_prose,
)
from kg.readers.documents.markup import read_bounded_text
from kg.readers.documents.prose import Prose
from kg.utils.language import detect_language

OTHER_FORMAT = "repeating a lecture in another form"

_FORMAT_DIRECTORIES = {suffix[1:] for suffix in DOCUMENT_READERS} | {
    "captions",
    "subtitles",
    "subs",
    "transcripts",
}
_LEADING_NUMBER = re.compile(r"^\d{1,3}(?:[._-]\d{1,3})*(?:\s*[_.)-]\s*|\s+)(?=\D)")
_GENERIC_STEMS = (
    *("index", "_index", "readme", "transcript", "captions", "subtitles", "lesson", "lecture"),
)
# Zoom appends the track, or the layout and resolution, to the name of a recording.
_ZOOM_RECORDING = re.compile(r"(GMT\d{8}-\d{6}_Recording(?:\.cutfile\.\d+)?)[._].+")
_CAPTION_TRACK = re.compile(r"\.(cc|transcript)$", re.I)
_SHINGLE_LENGTH = 3


@dataclass(frozen=True)
class Version:
    """One file of a lecture."""

    path: str
    lecture: str  # the path without its format and language
    language: str

    @property
    def suffix(self) -> str:
        """The file's suffix, in lower case."""
        return get_suffix(self.path)


def parse_version(path: str, has_language: bool = True) -> Version:
    """Split `path` into a lecture id and, if `has_language`, a language code."""
    *directories, stem = posixpath.splitext(path)[0].split("/")
    if (
        get_suffix(stem) in RECORDING_SUFFIXES or get_suffix(stem) in DOCUMENT_READERS
    ):  # talk.mp4.srt
        stem = posixpath.splitext(stem)[0]
    directories = [name for name in directories if name.lower() not in _FORMAT_DIRECTORIES]
    language = ""
    if has_language:
        if (
            directories and get_suffix(path) in CAPTION_SUFFIXES and parse_language_tag(stem)
        ):  # talk/en.srt
            stem = f"{directories.pop()}.{stem}"
        stem, language = split_language(stem)
        language = language or next(filter(None, map(parse_language_tag, directories)), "")
        directories = [
            name for name in directories if not language or parse_language_tag(name) != language
        ]
    if recording := _ZOOM_RECORDING.fullmatch(stem):
        stem = recording[1]
    return Version(path, "/".join([*directories, stem]), language)


def group_versions(paths: Iterable[str], load_text: Callable[[str], str]) -> list[list[Version]]:
    """Group `paths` by lecture. Within a group, the preferred version is first."""
    versions = [_confirm_language(parse_version(path), load_text) for path in paths]
    tracks = defaultdict(set)
    for version in versions:
        tracks[_CAPTION_TRACK.sub("", version.lecture)].add(version.lecture)
    groups: dict[str, list[Version]] = defaultdict(list)
    for version in versions:
        base = _CAPTION_TRACK.sub("", version.lecture)
        merged = replace(version, lecture=base) if len(tracks[base]) > 1 else version
        groups[merged.lecture.casefold()].append(merged)
    lecture_counts = Counter(
        code for group in groups.values() for code in {member.language for member in group}
    )

    def get_rank(version: Version) -> tuple[object, ...]:
        code, format_rank = version.language, list(DOCUMENT_READERS).index(version.suffix)
        return (code != "", -lecture_counts[code], code != "en", code, format_rank, version.path)

    return [sorted(group, key=get_rank) for group in groups.values()]


def _confirm_language(version: Version, load_text: Callable[[str], str]) -> Version:
    """In ``intro-ml`` and ``it/`` the letters are a language only if the text is in it."""
    if not version.language or not is_ambiguous_language_tag(version.path, version.language):
        return version
    text = load_text(version.path)
    is_confirmed = text and detect_language(text) == version.language
    return version if is_confirmed else parse_version(version.path, has_language=False)


def read_lecture(
    versions: list[Version], context: ReaderContext, label: str = ""
) -> OutlineLecture | None:
    """Read the first readable version, and any other with different content, such as slides.

    `label` is the title to use if the document has none.
    """
    accepted: list[tuple[Version, Prose]] = []
    for version in versions:
        is_included = context.selection.is_included(version.path)
        if not is_included and any(_is_translation(version, other) for other, _ in accepted):
            context.skip_report.record_skip("file", TRANSLATION, version.path)
        elif prose := _read_version(version, context, is_included):
            if not prose.text:
                context.skip_report.record_skip("file", "with no text", version.path)
            elif not accepted or is_included or _adds_content(version, prose, accepted):
                accepted.append((version, prose))
            else:
                context.skip_report.record_skip("file", OTHER_FORMAT, version.path)
    if not accepted:
        return None
    lecture_id, prose = accepted[0][0].lecture, Prose.concatenate(prose for _, prose in accepted)
    directory, stem = posixpath.split(lecture_id)
    name = posixpath.basename(directory) if directory and stem.lower() in _GENERIC_STEMS else stem
    title = prose.title or label or format_title(name)
    files = [key for other in versions for key in (other.path, posixpath.basename(other.path))]
    return OutlineLecture(lecture_id, title, prose, [stem, title, *files])


def _read_version(version: Version, context: ReaderContext, is_included: bool) -> Prose | None:
    file = context.bundle.files[version.path]
    if is_included and version.suffix in MARKDOWN_SUFFIXES:  # even if its front matter hides it
        return extract_markdown_prose(read_bounded_text(file), file)
    return context.load_document(file, version.path)


def _is_translation(version: Version, other: Version) -> bool:
    are_named = bool(version.language and other.language)
    return version.language != other.language and (are_named or version.suffix == other.suffix)


def _adds_content(version: Version, prose: Prose, accepted: list[tuple[Version, Prose]]) -> bool:
    first, first_prose = accepted[0]
    if version.suffix in CAPTION_SUFFIXES and first.suffix in CAPTION_SUFFIXES:
        return False
    if version.suffix in HTML_SUFFIXES and first.suffix in SOURCE_SUFFIXES:  # a rendering
        return False
    known_shingles = compute_shingles(Prose.concatenate(other for _, other in accepted).text)
    if is_repetition(prose.text, known_shingles):
        return False
    return version.language == first.language or detect_language(prose.text) == detect_language(
        first_prose.text
    )


def is_repetition(text: str, known_shingles: set[int]) -> bool:
    """Return whether at least half of the shingles of `text` are among `known_shingles`."""
    shingles = compute_shingles(text)
    return 2 * len(shingles & known_shingles) >= len(shingles)


def compute_shingles(text: str) -> set[int]:
    """Return the hashes of the word trigrams of `text`."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    starts = range(max(1, len(words) - _SHINGLE_LENGTH + 1))
    return {hash(tuple(words[start : start + _SHINGLE_LENGTH])) for start in starts}


def format_title(name: str) -> str:
    """Return a file or directory name as a title: ``01-intro_to_sets`` gives ``intro to sets``."""
    name = _LEADING_NUMBER.sub("", name)
    return " ".join((name if " " in name else name.replace("-", " ")).replace("_", " ").split())
