from kg.utils.text import extract_first_sentence, normalize_name, split_sentences


def test_split_sentences_ignores_periods_in_abbreviations_and_numbers():
    text = "J. Watt got 2.5 kW, e.g. by steam. Why? 极限。导数\n\nA heading\nDone."
    assert split_sentences(text) == [
        "J. Watt got 2.5 kW, e.g. by steam.",
        "Why?",
        "极限。",
        "导数",
        "A heading",
        "Done.",
    ]


def test_extract_first_sentence_searches_from_start():
    assert extract_first_sentence("Force. A push. It moves things.", 6) == "Force. A push."


def test_normalize_name_applies_the_requested_form_and_whitespace_rule():
    name = " Ｍaß\t Cafe\u0301 "
    assert normalize_name(name) == "mass café"
    assert normalize_name(name, "NFC") == "ｍass café"
    assert normalize_name(name, None) == "ｍass cafe\u0301"
    assert normalize_name(name, collapse_whitespace=False) == " mass\t café "
