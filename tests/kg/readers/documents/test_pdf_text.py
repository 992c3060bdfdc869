"""The text layer of PDF files."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.readers.documents.prose import UnreadableError
from tests.kg.readers.document_text import PROPERTY_SETTINGS, fill_templates, read_content

FONT = (
    "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding<</Differences"
    "[174/fi 194/acute 200/dieresis 203/cedilla 245/dotlessi]>>>>"
)


def create_pdf(pages):
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for lines in pages:
        content = " ".join(f"[({line})] TJ T*" for line in lines)
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
            f"/Resources<</Font<</F {FONT}>>>>>>",
            f"<<>>stream\nBT /F 12 Tf 16 TL 50 750 Td {content} ET\nendstream",
        ]
    body = "".join(f"{number} 0 obj{text} endobj\n" for number, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>".encode("latin-1")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Na)28(\xc8)305(\xf5ve B)-111(\xc2)444(ezier", "Naïve Bézier"),
        ("Fac)416(\xcb)-83(ade de\xaened", "Façade defined"),
        ("It\xc2s x^a or ~n", "It´s x^a or ~n"),
    ],
)
def test_read_document_combines_only_overlapping_accents(line, expected):
    assert read_content("a.pdf", create_pdf([[line]])).text == expected


@pytest.mark.parametrize("pages", [[["Property of X", "1"], ["Property of X", "2"]],
                                   [["Scanned with PocketScan"]]])  # fmt: skip
def test_read_document_rejects_a_scan_with_a_watermark(pages):
    with pytest.raises(UnreadableError, match="scan"):
        read_content("a.pdf", create_pdf(pages))


@PROPERTY_SETTINGS
@given(
    st.lists(st.integers(1, 8), min_size=2, max_size=5),
    st.sampled_from(["{}", "Page {} of 9", "Data structures, spring term {}", "Draft"]),
)
def test_read_document_gives_the_sentences_without_running_lines(line_counts, footer):
    bodies, sentences = fill_templates(["\n".join(["VISIBLE"] * count) for count in line_counts])
    pages = [
        ["Example University", *body.split("\n"), footer.format(number)]
        for number, body in enumerate(bodies, 1)
    ]
    lines = read_content("a.pdf", create_pdf(pages)).text.split("\n")
    assert lines == ["Example University", *sentences]


def test_read_document_keeps_a_title_that_repeats_as_a_footer():
    pages = [["Sorting", "Week one"], ["Merge it.", "Sorting"], ["Split it.", "Sorting"]]
    expected = "Sorting\nWeek one\nMerge it.\nSplit it."
    assert read_content("a.pdf", create_pdf(pages)).text == expected


def test_read_document_keeps_each_line_of_an_incremental_slide_once():
    lines = ["Stacks", "Push", "Pop", "Peek"]
    pages = [[*lines[:count], str(count)] for count in (2, 3, 4)]
    assert read_content("a.pdf", create_pdf(pages)).text.split("\n") == lines


def test_read_document_keeps_a_number_within_a_page():
    assert read_content("a.pdf", create_pdf([["Sum:", "42", "End.", "1"]])).text == "Sum:\n42\nEnd."
