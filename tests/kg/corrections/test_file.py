"""Reading and editing a corrections table."""

import codecs
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from kg.correction_rows import Correction, CorrectionRecord, find_row_outcomes
from kg.corrections.file import MAX_FILE_BYTES, CorrectionsFile
from kg.errors import InputError

USER_TABLE = (
    'My corrections\r\n# do not "sort\r\nNote;Action;Subject;Object\r\n'
    '"two\r\nlines";Remove; café ;\r\n\r\n;merge;déjà vu;mémoire\r\n'
)
APPEND_FOREVER = """
import itertools, sys
from kg.correction_rows import Correction
from kg.corrections.file import CorrectionsFile
for index in itertools.count():
    row = CorrectionsFile(sys.argv[1]).append_row(Correction("add", f"{sys.argv[2]}{index}"))
    print(row.subject, flush=True)
"""


@pytest.fixture
def file(tmp_path):
    return CorrectionsFile(tmp_path / "corrections.csv")


def test_append_creates_the_file(tmp_path):
    file = CorrectionsFile(tmp_path / "new" / "corrections.tsv")
    assert file.read_rows() == []
    assert file.append_row(Correction("merge", "a", "b")).row == 2
    assert file.path.read_bytes() == b"action\tsubject\tobject\nmerge\ta\tb\n"
    assert list(file.path.parent.iterdir()) == [file.path]


@pytest.mark.parametrize(
    ("bom", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (b"", "cp1252"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_edits_preserve_all_other_bytes(file, bom, encoding):
    file.path.write_bytes(content := bom + USER_TABLE.encode(encoding))
    assert [(r.row, r.action, r.subject, r.object) for r in file.read_rows()] == [
        (4, "remove", "café", ""),
        (6, "merge", "déjà vu", "mémoire"),
    ]
    row = file.append_row(Correction("add", "thé"))
    assert file.path.read_bytes() == content + ";add;thé;\r\n".encode(encoding)
    assert file.remove_row(row)
    assert not file.remove_row(row)
    assert file.path.read_bytes() == content


def test_text_outside_the_encoding_converts_the_file_to_utf8(file):
    file.path.write_bytes(USER_TABLE.encode("cp1252"))
    file.append_row(Correction("add", "梯度"))
    assert file.path.read_bytes().decode("utf-8-sig") == USER_TABLE + ";add;梯度;\r\n"


def test_append_adds_the_missing_column_and_line_ending(file):
    file.path.write_text("action,subject\nremove,a")
    file.append_row(Correction("accept", "b", "c"))
    assert file.path.read_text() == "action,subject,object\nremove,a\naccept,b,c\n"


def test_remove_selects_among_equal_rows_by_number(file):
    rows = [file.append_row(Correction(a, "a", "b")) for a in ("accept", "reject", "accept")]
    file.remove_row(rows[0])
    assert [row.action for row in file.read_rows()] == ["reject", "accept"]


def test_random_cells_round_trip_and_are_never_formulas(file):
    rng, parts = random.Random(0), [*"=+-@'\",;|#%é梯 a", "007", "%20"]
    names = ["".join(rng.choices(parts, k=rng.randint(1, 5))) for _ in range(40)]
    rows = [Correction("rename", name, name) for name in names if name.strip()]
    for row in rows:
        file.append_row(row)
    assert file.read_rows() == rows
    for line in file.path.read_text("utf-8-sig").splitlines():
        assert line.partition(",")[2].removeprefix('"')[0] not in "=+-@"


@pytest.mark.parametrize(
    ("content", "row", "message"),
    [
        ("", Correction("delete", "a"), "action must be one of"),
        ("", Correction("merge", "a"), "object is empty"),
        ("", Correction("add", "a\nb"), "control character"),
        ("id,title\n1,a\n", Correction("add", "a"), "row 1: is not the header"),
        ('action,subject\nadd,"a\n', Correction("add", "a"), "row 2: has an unbalanced quote"),
        ("action,subject,object\nrename,a,b,c\n", Correction("add", "a"), "row 2: has 4 cells"),
        pytest.param("x" * (MAX_FILE_BYTES + 1), Correction("add", "a"), "4 MiB", id="large"),
    ],
)
def test_a_refused_edit_changes_nothing(file, content, row, message):
    file.path.write_text(content)
    with pytest.raises(InputError, match=message):
        file.append_row(row)
    assert file.path.read_text() == content


def test_a_workbook_cannot_be_edited(tmp_path):
    with pytest.raises(InputError, match="Save the corrections as CSV"):
        CorrectionsFile(tmp_path / "corrections.xlsx").check_writable()


def test_threads_lose_no_row(file):
    rows = [Correction("add", f"term {index}") for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        assert sorted(row.row for row in pool.map(file.append_row, rows)) == list(range(2, 26))
    assert set(file.read_rows()) == set(rows)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_killed_processes_lose_no_confirmed_row(file):
    commands = [[sys.executable, "-c", APPEND_FOREVER, file.path, name] for name in "xy"]
    writers = [subprocess.Popen(c, stdout=subprocess.PIPE, text=True) for c in commands]
    confirmed = set()
    for writer in writers:
        confirmed |= {writer.stdout.readline().strip() for _ in range(8)}
        writer.send_signal(signal.SIGKILL)
        confirmed.update(writer.communicate()[0].split())
    file.append_row(Correction("add", "last"))
    assert confirmed < {row.subject for row in file.read_rows()}
    assert list(file.path.parent.iterdir()) == [file.path]


def test_outcomes_pair_equal_rows_in_order():
    accept, remove = Correction("accept", "a", "b", 2), Correction("remove", "c", row=3)
    record = CorrectionRecord((accept, remove), ("", "there is no concept 'c'"))
    rows = [Correction("remove", "c", row=2), accept, accept]
    assert find_row_outcomes(record, rows) == ["there is no concept 'c'", "", None]
