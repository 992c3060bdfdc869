"""Select one caption track for each video, and insert its text where a page embeds the video."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from urllib.parse import unquote

from lxml import etree

from kg.io.files import SourceFile
from kg.readers.bundles import get_suffix
from kg.readers.courses.languages import get_primary_language
from kg.readers.courses.outline import ReaderContext
from kg.readers.documents.formats import DOCUMENT_READERS
from kg.readers.documents.markup import extract_html_prose, replace_control_characters
from kg.readers.documents.prose import Element, Prose
from kg.utils.language import detect_language

SPOKEN_KINDS = ("subtitles", "captions")  # the others are chapters, descriptions and metadata


@dataclass(frozen=True)
class Track:
    """A caption file. `name` is for messages, and its suffix gives the format."""

    name: str
    language: str
    file: SourceFile | None


@dataclass
class TranscriptReader:
    """Reads the captions of one export, whose course language is `language` if it has one."""

    context: ReaderContext
    language: str = ""
    transcript_count: int = 0

    def read_transcript(self, tracks: Sequence[Track], page_text: str = "") -> Prose | None:
        """Read the track in the course's language, else `page_text`'s, English, or the first."""
        preferences = [get_primary_language(self.language), "en"]
        languages = {get_primary_language(track.language) for track in tracks}
        if len(languages) > 1 and page_text and not (self.language and preferences[0] in languages):
            preferences.insert(1, detect_language(page_text))

        def rank_track(track: Track) -> list[bool]:
            return [get_primary_language(track.language) != code for code in preferences]

        for track in sorted(tracks, key=rank_track):
            # Canvas names its SRT and WebVTT files "<video>.<locale>.subtitles".
            suffix = "" if get_suffix(track.name) in DOCUMENT_READERS else ".srt"
            display_path = f"{self.context.bundle.display_path}/{track.name}{suffix}"
            file = track.file and replace(track.file, display_path=display_path)
            if prose := self.context.load_document(file, track.name.rpartition("/")[2]):
                skip_report = self.context.skip_report
                skip_report.record_skip("transcript", "in another language", count=len(tracks) - 1)
                self.transcript_count += 1
                return prose
        return None

    def read_page_with_transcripts(
        self, root: Element, find_tracks: Callable[[Element], Sequence[Track]]
    ) -> Prose | None:
        """Add each player's transcript to the tree `root` and read it; None if it has no player.

        A transcript has the ancestors and attributes of its player, so it is hidden if that is.
        """
        players: dict[tuple[str, ...], tuple[Element, Sequence[Track]]] = {}
        for player in root.iter("video", "audio", "iframe", "a"):
            if tracks := find_tracks(player):
                players.setdefault(tuple(track.name for track in tracks), (player, tracks))
        if not players:
            return None
        page_text, transcripts = extract_html_prose(root).text, []
        for player, tracks in players.values():
            if prose := self.read_transcript(tracks, page_text):
                transcripts.append(prose.fill_anchors(url=_find_media_url(player)))
                transcript = player.makeelement("div")
                for name in ("class", "style", "hidden"):
                    if (value := player.get(name)) is not None:
                        transcript.set(name, replace_control_characters(value))
                for line in prose.text.split("\n"):
                    etree.SubElement(transcript, "p").text = replace_control_characters(line)
                is_inside_sentence = player.tag == "a" or (player.tail or "").strip()
                if is_inside_sentence and (parent := player.getparent()) is not None:
                    parent.append(transcript)
                else:
                    player.addprevious(transcript)
        return reduce(Prose.adopt_anchors, transcripts, extract_html_prose(root))


def _find_media_url(player: Element) -> str:
    """Return the first absolute address of the file that `player` plays, or ""."""
    urls = (element.get("src", "") for element in player.iter("video", "audio", "source"))
    return next((url for url in urls if url.startswith("http")), "")


def find_track_elements(
    player: Element, resolve: Callable[[str], SourceFile | None]
) -> list[Track]:
    """Return the spoken ``<track>`` files of `player`. `resolve` maps a URL path to its file."""
    if player.tag not in ("video", "audio"):
        return []
    # libxml2 does not treat <source> and <track> as void elements, so they may be nested.
    return [
        Track(path, track.get("srclang", ""), file)
        for track in player.iter("track")
        if (track.get("kind") or "subtitles").lower() in SPOKEN_KINDS
        and (file := resolve(path := get_url_path(track.get("src", ""))))
    ]


def get_url_path(url: str) -> str:
    """Return `url` percent-decoded, without its query and fragment."""
    return unquote(url.partition("#")[0].partition("?")[0])
