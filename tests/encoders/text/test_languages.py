import pytest

from encoders.text.encoder import TextEncoder
from encoders.text.languages import LATIN, detect_foreign_texts, detect_vocabulary_scripts
from encoders.text.models import ENGLISH_MODEL, MULTILINGUAL_MODEL, select_default_text_model
from kg.errors import InputError

ENGLISH = "The slope of a line is its rise over each step, and that is what we measure today."
CHINESE = "矩阵的乘法和行列式是线性代数的核心内容。"
GERMAN = "Die Ableitung einer Funktion beschreibt, wie schnell sich ihr Wert ändert."


@pytest.mark.parametrize(
    ("text", "script"),
    [
        (CHINESE, "Han"),
        ("极限", "Han"),
        (CHINESE * 4 + " import numpy as np; np.linalg.det(matrix)" * 12, "Han"),
        ("Производная функции", "Cyrillic"),
        ("مشتقة الدالة", "Arabic"),
        ("อนุพันธ์ของฟังก์ชัน", "Thai"),
        ("फलन का अवकलज", "Devanagari"),
        ("함수의 극한", "Hangul"),
        ("Το όριο μιας συνάρτησης", "Greek"),
        (GERMAN, LATIN),
        ("La derivada de una función mide la rapidez con la que cambia su valor.", LATIN),
    ],
)
def test_detect_foreign_texts_returns_the_script(text, script):
    assert list(detect_foreign_texts([ENGLISH, text, ""])) == [(1, script)]


@pytest.mark.parametrize(
    "text",
    [
        "π",
        "αβ T",
        "ΔG = ΔH - TΔS",
        "∑ λμν θφ ∂ψ/∂t",
        "The meaning of 阴阳 and λόγος",
        "Tolstoy wrote Война и мир in six years.",
        "Navier-Stokes, Schrödinger, Poincaré, L'Hôpital, Erdős",
        "Charles de Gaulle and la belle époque",
        "def solve(a, b): return np.linalg.solve(a, b)  # el, de, la",
    ],
)
def test_detect_foreign_texts_ignores_symbols_names_and_quoted_words(text):
    assert list(detect_foreign_texts([text])) == []


@pytest.mark.parametrize(
    ("foreign_texts", "expected"),
    [
        ([CHINESE], MULTILINGUAL_MODEL),
        (["阴阳"], MULTILINGUAL_MODEL),
        (["阴阳", f"{ENGLISH} It is called 阴阳."], ENGLISH_MODEL),
        ([GERMAN] * 12, MULTILINGUAL_MODEL),
        ([GERMAN], ENGLISH_MODEL),
    ],
)
def test_select_default_text_model_considers_every_text(foreign_texts, expected):
    assert select_default_text_model([ENGLISH, *foreign_texts, *[ENGLISH] * 1000]) == expected


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (["slope", "line"] * 50 + ["极", "д"], set()),
        (["ableitung", "steigung", "line"], {LATIN}),
        (["slope", "функция"], {LATIN, "Cyrillic"}),
    ],
)
def test_detect_vocabulary_scripts_ignores_isolated_characters(tokens, expected):
    assert detect_vocabulary_scripts(tokens, len(tokens)) == expected


def test_require_readable_names_the_texts_the_model_and_the_remedy(tiny_encoder):
    encoder = TextEncoder(tiny_encoder, "cpu")
    encoder.require_readable([ENGLISH], ["e1"])
    with pytest.raises(InputError, match=r"tiny-bert.*z1.*g1.*kg pretrain") as error:
        encoder.require_readable([ENGLISH, CHINESE, GERMAN], ["english-1", "z1", "g1"])
    assert "english-1" not in str(error.value)
