"""The text layer of a PDF, without page numbers, running headers, footers and watermarks."""

import re
import unicodedata
from collections import Counter
from contextlib import closing
from typing import Any

from kg.readers.documents.prose import UnreadableError
from kg.readers.documents.symbol_fonts import decode_private_use

_COMBINING_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING_ACCENTS))}]")
_REPLACEMENTS = {
    **{code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)},
    **dict.fromkeys((0x02, 0xFFFE), ""),  # PDFium's mark for a hyphen at the end of a line
}
_PAGE_NUMBER = re.compile(
    r"\b(?:page|slide|seite|página|p\.) ?\d+(?: ?(?:/|of|von|de) ?\d+)?|\b\d+ ?(?:/|of) ?\d+$"
    r"|^[-–— ]*\d+[-–— ]*$|(?<=[|·•–—] )\d+$|^\d+(?= [|·•–—])",
    re.I,
)
_SCANNER_STAMP = re.compile(r"scanned (?:with|by|using) \S+(?: \S+){0,3}|camscanner", re.I)
_EDGE_LINE_COUNT = 3
_MAX_RUNNING_LINES = 5  # more repeated lines than this are a slide that is shown in steps


def extract_pdf_pages(content: bytes) -> list[list[str]]:
    """Return the lines of each page. Raise UnreadableError for a damaged file or a scan."""
    import pypdfium2

    pages = []
    try:
        with closing(pypdfium2.PdfDocument(content)) as document:
            for page in document:
                with closing(page):
                    lines = _extract_text(page.get_textpage()).splitlines()
                pages.append([line.strip() for line in lines if line.strip()])
    except pypdfium2.PdfiumError as error:
        raise UnreadableError("in PDF that is damaged or has a password") from error
    if not any(pages := _remove_running_lines(_drop_slide_steps(pages))):
        raise UnreadableError("in PDF with no text layer, such as a scan")
    return pages


def _extract_text(text_page: Any) -> str:
    """Return a page's text. TeX draws an accent as a glyph of its own, over or under a letter."""
    text = text_page.get_text_range()
    characters = list(text)
    utf16_offset = previous_index = 0
    for accent in _ACCENT.finditer(text):
        index = accent.start()
        utf16_offset += len(text[previous_index:index].encode("utf-16-le")) // 2
        previous_index = index
        left, right = _get_horizontal_extent(text_page, utf16_offset)
        for step in (1, -1, 2, -2):
            base = text[max(index + step, 0) : index + step + 1]
            has_gap = abs(step) == 2 and text[index + step // 2 : index + step // 2 + 1] != " "
            if has_gap or not base.isalpha() or base in _COMBINING_ACCENTS:
                continue
            base_left, base_right = _get_horizontal_extent(text_page, utf16_offset + step)
            if base_left < (left + right) / 2 < base_right:
                characters[index] = characters[index + int(step / 2)] = ""
                letter = {"ı": "i", "ȷ": "j"}.get(base, base)
                characters[index + step] = letter + _COMBINING_ACCENTS[accent[0]]
                break
    return decode_private_use("".join(characters).translate(_REPLACEMENTS), "Symbol")


def _get_horizontal_extent(text_page: Any, utf16_offset: int) -> tuple[float, float]:
    from pypdfium2 import raw

    index = raw.FPDFText_GetCharIndexFromTextIndex(text_page, utf16_offset)
    left, _, right, _ = text_page.get_charbox(index) if index >= 0 else (0, 0, 0, 0)
    return left, right


def _drop_slide_steps(pages: list[list[str]]) -> list[list[str]]:
    """Empty each page that the next page repeats and extends, as an incremental slide does."""
    line_sets = [{line for line in page if not _PAGE_NUMBER.fullmatch(line)} for page in pages]
    return [
        [] if len(lines) > 1 and lines < next_lines else page
        for page, lines, next_lines in zip(pages, line_sets, [*line_sets[1:], set()], strict=False)
    ]


def _remove_running_lines(pages: list[list[str]]) -> list[list[str]]:
    """Return `pages` without the short lines at the edge of most pages.

    The upper half of the first page keeps them, since a running header often repeats the title.
    """
    keys = [_compute_edge_keys(lines, number) for number, lines in enumerate(pages)]
    counts = Counter(key for page_keys in keys for key in set(page_keys.values()))
    text_page_count = sum(map(bool, pages))
    running = {key for key, count in counts.items() if count > max(1, 0.6 * text_page_count)}
    if len(running) > _MAX_RUNNING_LINES:
        running = set()
    # Slides that are shown in steps repeat their sentences: those stay, once.
    sentences = {key for key in running if key.endswith((".", "?", "。"))}
    has_content = any(
        page_keys.get(index) not in running
        for page, page_keys in zip(pages, keys, strict=True)
        for index in range(len(page))
    )
    first_page = next(filter(None, pages), [])
    title_lines = running.intersection(first_page[: (len(first_page) + 1) // 2])
    retained = {line for line in sentences | title_lines if has_content and "©" not in line}
    return [
        [
            line
            for index, line in enumerate(page)
            if (page_keys.get(index) not in running or (page is first_page and line in retained))
            and not (index in (0, len(page) - 1) and _PAGE_NUMBER.fullmatch(line))
            and not _SCANNER_STAMP.fullmatch(line)
        ]
        for page, page_keys in zip(pages, keys, strict=True)
    ]


def _compute_edge_keys(lines: list[str], page_index: int) -> dict[int, str]:
    """Return, by index, the first and the last lines with their page numbers masked."""
    keys = {}
    for index, line in enumerate(lines):
        if min(index, len(lines) - 1 - index) < _EDGE_LINE_COUNT and len(line) <= 200:
            key = _PAGE_NUMBER.sub("#", line) if not line.isdigit() else line
            is_footer = index == len(lines) - 1 and index > 0 and line.count(" ") >= 3
            if (is_footer or line.isdigit()) and (number := re.search(r"\b\d{1,4}$", key)):
                key = f"{key[: number.start()]}#{int(number[0]) - page_index}"
            keys[index] = key
    return keys
