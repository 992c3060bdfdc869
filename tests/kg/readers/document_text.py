"""Helpers for the tests of the readers of single documents."""

import re
import tempfile
from pathlib import Path

from hypothesis import settings

from kg.readers.bundles import create_source_file
from kg.readers.documents.formats import read_document

PROPERTY_SETTINGS = settings(max_examples=40, derandomize=True, deadline=None)


def read_content(name, content):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_document(create_source_file(path, name))


def fill_templates(templates):
    """Replace each VISIBLE with a numbered sentence. Return the blocks and the sentences."""
    sentences = []

    def create_sentence(_):
        sentences.append(f"Sentence {len(sentences)} is shown.")
        return sentences[-1]

    return [re.sub("VISIBLE", create_sentence, template) for template in templates], sentences


def assert_only_sentences(text, sentences):
    assert re.findall(r"Sentence \d+ is shown\.", text) == sentences
    assert "SECRET" not in text
