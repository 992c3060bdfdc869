from kg.diagnostics import Diagnostic, Diagnostics, SkipReport, decode_notes


def test_diagnostics_format_notes_that_decode_by_kind():
    diagnostics = Diagnostics()
    diagnostics.report_doubtful("", "no match")
    diagnostics.report_read("a.csv", "2 rows")
    diagnostics.report_skipped("b.csv", "not read")
    notes = diagnostics.format_notes()
    assert notes == ["no match", "read: a.csv, 2 rows", "b.csv: not read"]
    assert decode_notes(notes) == (["a.csv, 2 rows"], ["no match", "b.csv: not read"])


def test_skip_report_yields_one_diagnostic_per_reason():
    report = SkipReport("course")
    for name in "ab":
        report.record_skip("file", "without text", name)
    report.record_skip("link", "that is broken", count=0)
    assert list(report) == [
        Diagnostic("skipped", "course", "skipped 2 files without text: 'a', 'b'")
    ]
