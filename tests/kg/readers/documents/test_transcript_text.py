"""Speakers' names in captions and transcripts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.readers.documents.prose import UnreadableError
from tests.kg.readers.document_text import PROPERTY_SETTINGS, fill_templates, read_content
from tests.kg.readers.exports import format_srt

NAMES = ["Dana Example", "Kim", "Núñez, José", "Ana de Souza (she/her)", "Dr. Li", "王明"]


@PROPERTY_SETTINGS
@given(
    st.sampled_from(["{}: VISIBLE", "<v {}>VISIBLE</v>", ">> {}: VISIBLE"]),
    st.lists(st.sampled_from(NAMES), min_size=2, max_size=8),
)
def test_read_document_gives_the_sentences_without_speakers(layout, names):
    cues, sentences = fill_templates([layout.format(name) for name in names])
    assert read_content("a.vtt", format_srt(*cues)).text == " ".join(sentences)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", format_srt("GILBERT STRANG: One.", "Two.", "Three.")),
        ("a.srt", format_srt("PROFESSOR: One.", "Two. AUDIENCE: Three.")),
        ("a.srt", format_srt("One. >> KIM: Two.", "Three.")),
        ("a.srt", format_srt("Dana Example: One.", "kim's iPad: Two.", "Dana Example: Three.")),
        ("a.srt", format_srt("(Dana Example)\nOne.", "Two.", "(Kim)\nThree.")),
        ("a.srt", format_srt("Dana Example\nOne.", "Kim Sample\nTwo. Three.")),
        ("a.txt", "[Dana Example] 14:00:05\nOne.\n\n[Kim] 14:00:09\nTwo. Three.\n"),
        ("a.txt", "14:00:05 Dana Example: One.\n14:00:09 Kim Sample: Two. Three.\n"),
        ("a.txt", "Dana Example  0:03\nOne.\n\nKim  0:09\nTwo. Three.\n"),
        ("a.txt", "Attendees\nDana Ex, Kim\nDana Ex: One.\nKim: Two.\nDana Ex: Three.\n"),
    ],
)
def test_read_document_removes_speakers(name, content):
    assert read_content(name, content).text.split() == ["One.", "Two.", "Three."]


@pytest.mark.parametrize(
    "cues",
    [
        ["Definition: A stack is a list.", "Step 1: Push.", "Definition: A queue is too."],
        ["Python: A language.", "We use it.", "It runs.", "It ends.", "Python: It is slow."],
        ["Stack: a list.", "Queue: another list.", "Binary Tree: a graph."],
        ["We search.", "Binary Search: It halves the range.", "DNA: A molecule.", "Then we stop."],
        ["Bayes Theorem: It inverts.", "Here is the idea: We count.", "At 10:30 we stop."],
    ],
)
def test_read_document_keeps_labels_that_are_not_speakers(cues):
    assert read_content("a.srt", format_srt(*cues)).text == " ".join(cues)
    assert read_content("a.txt", "\n".join(cues)).text == "\n".join(cues)


def test_read_document_keeps_a_definition_among_speakers():
    content = format_srt("Dana Ex: Definition: A list.", "Theorem: It ends.", "Kim Sample: Why?")
    assert read_content("a.vtt", content).text == "Definition: A list. Theorem: It ends. Why?"


@pytest.mark.parametrize("content", ["00:03:10\tKim:\tHi", "14:03:10 From Kim to Everyone:\n\tHi"])
def test_read_document_rejects_a_chat(content):
    with pytest.raises(UnreadableError, match="chat"):
        read_content("a.txt", content)
