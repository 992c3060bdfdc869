"""Unicode for the characters of the Symbol and Wingdings fonts, which have their own encodings."""

_PRIVATE_USE_OFFSET = 0xF000  # Office and PDF producers store code 0x6D as U+F06D
_SYMBOL = dict(
    zip(
        [*range(0x20, 0x7F), *range(0xA0, 0xE6), 0xF1, 0xF2],
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾"
        "αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼"
        "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⟩∫",
        strict=True,
    )
)
_WINGDINGS = dict(zip(b"\xdf\xe0\xe1\xe2\xe7\xe8\xef\xf0\xf3\xfb\xfc", "←→↑↓←→⇐⇒⇔✗✓", strict=True))


def _build_table(characters: dict[int, str]) -> dict[int, str]:
    return {
        offset + code: characters.get(code, " ")
        for code in range(0x20, 0x100)
        for offset in (0, _PRIVATE_USE_OFFSET)
    }


_TABLES = {"symbol": _build_table(_SYMBOL), "wingdings": _build_table(_WINGDINGS)}
_PRIVATE_USE_TABLES = {
    font: {code: text for code, text in table.items() if code >= _PRIVATE_USE_OFFSET}
    for font, table in _TABLES.items()
}


def decode_symbols(text: str, font: str) -> str:
    """Return `text`, set in `font`, as Unicode. Text in any other font is unchanged."""
    return text.translate(_TABLES.get(font.lower(), {}))


def decode_private_use(text: str, font: str) -> str:
    """Return `text` with only its private-use characters decoded, as those of `font`."""
    return text.translate(_PRIVATE_USE_TABLES.get(font.lower(), {}))
