import sys

from kg.utils.language import classify_language, detect_language

ENGLISH = "If you push the cart, it moves, and that is what this lecture is about. " * 3
FRENCH = "Si vous poussez le chariot, il avance, et c'est le sujet de cette leçon."


def test_detect_language_does_not_load_the_classifier_for_plain_english(monkeypatch):
    monkeypatch.setitem(sys.modules, "py3langid", None)
    assert detect_language(ENGLISH) == "en"


def test_detect_language_classifies_other_text():
    assert detect_language(FRENCH) == "fr"


def test_classify_language_returns_the_gap_to_english():
    assert classify_language(ENGLISH) == ("en", 0)
    assert classify_language(FRENCH)[1] > 0.1
