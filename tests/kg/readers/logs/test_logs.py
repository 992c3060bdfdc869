import csv
import gzip
import hashlib
import io
import json
import tarfile
import tracemalloc
from datetime import datetime

import numpy as np
import openpyxl
import pytest

from kg.catalogue import NodeEntries
from kg.errors import InputError
from kg.graph_file import load_graph
from kg.readers.logs.learners import read_learners
from kg.readers.logs.registry import detect_log_format
from pipelines.build import build

LECTURES = "id,course,title\na,c,Sets\nb,c,Limits\nc,c,Séries\n"
ANN = {"name": "Ann Quill", "mbox": "mailto:ann@example.org"}
HEADER = (
    "Time,User full name,Affected user,Event context,Component,Event name,Description,Origin,IP"
)


def make_statement(item, minute, verb="played", actor=ANN, **overrides):
    return {
        "actor": actor,
        "verb": {"id": f"https://w3id.org/xapi/video/verbs/{verb}"},
        "object": {"id": f"https://lms.example/videos/{item}"},
        "timestamp": f"2024-03-01T10:{minute:02}:00Z",
    } | overrides


def format_json_lines(records, prefix=""):
    return "".join(f"{prefix}{json.dumps(record)}\n" for record in records)


def list_lecture_ids(views, ids):
    return [[ids[i] for i in entry] for entry in np.split(views.lectures, views.offsets[1:-1])]


def get_histories(graph):
    return list_lecture_ids(graph.curriculum.views, graph.ids[graph.get_node_slice("lecture")])


def read_histories(path, graph):
    lectures, courses = (
        NodeEntries(graph.ids[graph.get_node_slice(kind)], graph.names[graph.get_node_slice(kind)])
        for kind in ("lecture", "course")
    )
    ids, views, _ = read_learners(path, lectures, courses, graph.curriculum)
    return dict(zip(ids, list_lecture_ids(views, lectures.ids), strict=True))


@pytest.fixture
def build_graph(write_source):
    return lambda lectures=LECTURES, **logs: build(
        write_source(lectures_csv=lectures, **logs), mine=0
    )


STATEMENTS = [
    make_statement("c", 9),
    make_statement("a", 1),
    make_statement("b", 5),
    make_statement("a", 2),
]
PAGES = [{"statements": STATEMENTS[:2], "more": "/next"}, {"statements": STATEMENTS[2:]}]


@pytest.mark.parametrize(
    "content",
    [
        format_json_lines(STATEMENTS),
        format_json_lines(STATEMENTS).replace("\n", "\r\n\r\n").encode("utf-16"),
        format_json_lines(STATEMENTS, "Mar  1 10:00:00 lrs xapi[7]: "),
        gzip.compress(format_json_lines(STATEMENTS).encode()),
        json.dumps(STATEMENTS),
        json.dumps(STATEMENTS, indent=2).encode("utf-8-sig"),
        json.dumps(STATEMENTS, indent=2).encode("utf-16"),
        json.dumps({"more": "", "statements": STATEMENTS}),
        json.dumps({"statements": STATEMENTS}, indent=1),
        json.dumps(PAGES),
        format_json_lines(PAGES),
        format_json_lines(STATEMENTS).rstrip() + ",\n",
        "".join(json.dumps(page, indent=1) for page in PAGES),
        "".join(json.dumps(entry, indent=1) for entry in STATEMENTS),
        format_json_lines({"statement": entry} for entry in STATEMENTS),
    ],
    ids=range(15),
)
@pytest.mark.parametrize("name", ["views_jsonl", "dump"])
def test_build_reads_every_xapi_layout(build_graph, content, name):
    graph = build_graph(**{name: content})
    assert get_histories(graph) == [["a", "b", "c"]]
    assert [note.partition(", ")[2] for note in graph.notes] == [
        "xAPI statements: 4 of 4 events matched a lecture"
    ]


def test_build_handles_zones_voids_and_pauses_across_overlapping_logs(build_graph):
    void = make_statement("", 0, "voided", object={"objectType": "StatementRef", "id": "AB-1"})
    first = [
        make_statement("b", 0, timestamp="2024-03-01T05:03:00-05:00"),
        make_statement("a", 0, timestamp="2024-03-01T15:31:00.5+0530"),
        make_statement("c", 2, id="ab-1"),
        make_statement("a", 4, "paused"),
    ]
    second = [
        void,
        *first[:2],
        make_statement("c", 6, "seeked"),
        make_statement("a", 7, "answered"),
    ]
    graph = build_graph(
        one_json=format_json_lines(first),
        two_json=format_json_lines(second),
        views_csv="user,video\nu,c\nu,a\n",
    )
    assert get_histories(graph) == [["c", "a"], ["a", "b", "c"]]
    assert "one.json: skipped 1 event voided later" in graph.notes


def test_build_reads_statements_after_a_comment(build_graph):
    assert get_histories(build_graph(log_jsonl="# March\n" + format_json_lines(STATEMENTS))) == [
        ["a", "b", "c"]
    ]


def test_build_merges_edx_events_without_username_by_user_id(build_graph):
    events = [
        {"event_type": "play_video", "time": f"2024-03-0{day}", "event": {"id": lecture}}
        | {"username": name, "context": {"user_id": id_}}
        for day, lecture, name, id_ in ((1, "a", "", 7), (2, "b", "ann", 7), (3, "c", "", 8))
    ]
    assert get_histories(build_graph(tracking_log=format_json_lines(events))) == [["a", "b"], ["c"]]


def test_build_accepts_empty_logs(build_graph):
    graph = build_graph(
        a_json=format_json_lines(STATEMENTS),
        b_json='{"statements": [], "more": ""}',
        tracking_log="",
    )
    assert get_histories(graph) == [["a", "b", "c"]]
    assert sum("0 of 0 events" in note for note in graph.notes) == 2


def test_read_learners_supports_every_xapi_actor_kind(build_graph, tmp_path):
    digest = hashlib.sha1(b"mailto:ann@example.org").hexdigest()
    actors = [
        {"mbox_sha1sum": digest},
        {"openid": "https://id.example/bo"},
        {"account": {"homePage": "https://x.example", "name": "7"}},
        {"account": {"homePage": "https://y.example", "name": "7"}},
        {"objectType": "Group", "member": [{"openid": "https://id.example/bo"}, {"mbox": "m:c"}]},
        {"name": "Nobody"},
    ]
    items = "babacc"
    log = [make_statement(items[n], n, actor=actor) for n, actor in enumerate(actors)]
    (path := tmp_path / "log").write_text(format_json_lines([*log, make_statement("c", 30)]))
    assert read_histories(path, build_graph()) == {
        "mailto:ann@example.org": ["b", "c"],
        "https://id.example/bo": ["a", "c"],
        "7 (https://x.example)": ["b"],
        "7 (https://y.example)": ["a"],
        "m:c": ["c"],
    }


def test_build_counts_or_rejects_damaged_logs_without_quoting_them(build_graph):
    graph = build_graph(log_json=format_json_lines(STATEMENTS) + json.dumps(STATEMENTS[0])[:70])
    assert "log.json: skipped 1 line cut off or not JSON: 'line 5'" in graph.notes
    for content, problem in (
        (json.dumps(STATEMENTS)[:-170], "JSON is cut off"),
        (gzip.compress(format_json_lines(STATEMENTS).encode())[:-9], "packed data is cut off"),
        (format_json_lines([make_statement("Ann-Quill", 1)]), "no event is a view"),
    ):
        with pytest.raises(InputError, match=problem) as raised:
            build_graph(log_json=content)
        assert "quill" not in str(raised.value).lower()


def test_build_derives_lectures_from_a_log_without_personal_data(write_source, tmp_path):
    def make_activity(id_, title):
        return {"id": f"https://lms.example/{id_}", "definition": {"name": {"en": title}}}

    objects = [
        make_activity("v?n=2&user_id=55019", "Limits"),
        make_activity("v?n=1", "Feedback for Ann Quill"),
        make_activity("notes/ann%40example.org", "Notes"),
        make_activity("users/55019", "Profile"),
        {"objectType": "Agent", **ANN},
    ]
    log = [make_statement("", n, "viewed", object=entry) for n, entry in enumerate(objects)]
    graph = build(
        write_source(Ann_Quill_json=format_json_lines(log)), tmp_path / "graph.h5", mine=0
    )
    assert get_histories(graph) == [["https://lms.example/v?n=2", "https://lms.example/v?n=1"]]
    stored = (tmp_path / "graph.h5").read_bytes().lower()
    assert not [word for word in (b"quill", b"example.org", b"55019") if word in stored]


def make_edx_event(kind, minute, details=None, course="course-v1:Org+N1+2024", **overrides):
    return {
        "username": "bo",
        "event_source": "browser",
        "event_type": kind,
        "time": f"2024-03-01T10:{minute:02}:00.000001+00:00",
        "context": {"course_id": course, "user_id": 5},
        "event": details,
    } | overrides


@pytest.fixture
def olx_directory(tmp_path):
    directory = tmp_path / "olx"
    directory.mkdir()
    sequentials = "".join(
        f'<sequential url_name="s{n}" display_name="Part {n}"><vertical url_name="u{n}" '
        f'display_name="U"><video url_name="v{n}" display_name="V" youtube_id_1_0="tube{n}"/>'
        "</vertical></sequential>"
        for n in range(8)
    )
    (directory / "course.xml").write_text(
        '<course org="Org" course="N1" url_name="2024" display_name="C">'
        f'<chapter url_name="w" display_name="W">{sequentials}</chapter></course>'
    )
    return directory


EVENTS = [
    make_edx_event("play_video", 0, json.dumps({"id": "i4x-Org-N1-video-v0", "code": "html5"})),
    make_edx_event("play_video", 1, json.dumps({"id": "v1"})),
    make_edx_event(
        "edx.video.played", 2, {"module_id": "i4x://Org/N1/video/v2"}, event_source="mobile"
    ),
    make_edx_event("seq_goto", 3, {"id": "block-v1:Org+N1+2025+type@sequential+block@s3"}),
    make_edx_event("/courses/Org/N1/2024/courseware/w/s4/2", 4, event_source="server"),
    make_edx_event("/xblock/block-v1:Org+N1+2024+type@vertical+block@u5", 5, event_source="server"),
    make_edx_event("play_video", 6, {"id": "copy", "code": "tube6"}),
    make_edx_event("play_video", 7, {"id": "v7"}, course="course-v1:Org+Other+2024"),
    make_edx_event("load_video", 8, {"id": "v7"}),
    make_edx_event("/xblock/block-v1:Org+N1+2024+type@video+block@v7/handler/save_user_state", 9),
    make_edx_event("play_video", 10, {"id": "v7"}, username="", context={}),
]


@pytest.mark.parametrize("prefix", ["", "2024-03-01 10:00:00,1 INFO 7 [tracking] logger.py:41 - "])
def test_build_and_read_learners_join_tracking_log_to_export(olx_directory, tmp_path, prefix):
    log = tmp_path / "tracking.log-20240301.gz"
    log.write_bytes(gzip.compress(format_json_lines(EVENTS[::-1], prefix).encode()))
    expected = [f"s{n}" for n in range(7)]
    assert get_histories(build([olx_directory, log], mine=0)) == [expected]
    build(olx_directory, tmp_path / "graph.h5", mine=0)
    graph = load_graph(tmp_path / "graph.h5")
    assert read_histories(log, graph) == {"bo": expected}
    (views := tmp_path / "views.csv").write_text("user_id,video_id\n007,v3\n007,s1\n")
    assert read_histories(views, graph) == {"007": ["s3", "s1"]}


def test_build_deduplicates_logs_in_an_archive(olx_directory, tmp_path):
    (log := tmp_path / "a.log").write_text(format_json_lines(EVENTS[:2]))
    with tarfile.open(tmp_path / "logs.tar.gz", "w:gz") as archive:
        archive.add(log, "day/a.log")
        archive.add(log, "other/a.log")
    assert get_histories(build([olx_directory, tmp_path / "logs.tar.gz", log], mine=0)) == [
        ["s0", "s1"]
    ]
    with pytest.raises(InputError, match="is also an input"):
        build([olx_directory, log], log)


def test_detect_log_format_rejects_documents_about_logs(tmp_path):
    quoted = {"id": "a", "text": format_json_lines([*STATEMENTS, *EVENTS])}
    for name, text in (
        ("lesson.md", format_json_lines(STATEMENTS)),
        ("lesson.txt", f"A statement:\n{format_json_lines(STATEMENTS)}"),
        ("lectures.jsonl", format_json_lines([quoted])),
    ):
        (tmp_path / name).write_text(text)
        assert detect_log_format(tmp_path / name) is None


def make_moodle_row(time, context, module=90, user=("Zoë Ash", 12), kind="page"):
    description = f"The user with id '{user[1]}' viewed the '{kind}' activity "
    description += f"with course module id '{module}'."
    return [time, user[0], "-", context, "Page", "Course module viewed", description, "web", "::1"]


def format_report(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header.split(","), *rows])
    return text.getvalue()


def make_descending_rows(*times):
    titles = ["Page: Séries", "Page: Limits", "File: sets"]
    return [
        make_moodle_row(time, title, 90 + n)
        for n, (time, title) in enumerate(zip(times, titles, strict=True))
    ]


@pytest.mark.parametrize(
    "times",
    [
        ("2/02/24, 09:00", "1/02/24, 09:00", "3/01/24, 09:00"),
        ("2/1/2024 1:00 PM", "2/1/2024 12:30 AM", "1/3/2024 9:00 AM"),
        ("1/02/24, 09:00", "1/02/24, 09:00", "1/02/24, 09:00"),
        ("2 Jan, 09:00", "30 Dec, 09:00", "5 Nov, 09:00"),
        ("2 de enero, 09:00", "30 de dic, 09:00", "5 de noviembre, 09:00"),
        ("1. März 2024, 09:00:01", "1. März 2024, 09:00:00", "5. Okt. 2023, 09:00:00"),
        ("24年02月1日 09:00", "24年01月30日 09:00", "23年12月31日 09:00"),
        ("1.2.2024 09.05", "1.2.2024 09.04", "31.1.2024 23.00"),
        ("45352.5", "45352.25", "45351"),
    ],
)
def test_build_parses_moodle_date_formats(build_graph, times):
    assert get_histories(build_graph(logs_csv=format_report(make_descending_rows(*times)))) == [
        ["a", "b", "c"]
    ]


ROWS = make_descending_rows("14/02/24, 09:00", "13/02/24, 09:00", "3/01/24, 09:00")


def make_workbook(rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for cells in [HEADER.split(","), *rows]:
        book.active.append(cells)
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        {"logs_csv": format_report(ROWS[::-1])},
        {"logs_csv": format_report([ROWS[1], ROWS[0], ROWS[2]])},
        {"logs_csv": format_report(ROWS, delimiter=";", lineterminator="\r").encode("cp1252")},
        {"logs_txt": format_report(ROWS, HEADER.upper(), delimiter="\t").encode("utf-16")},
        {
            "views_csv": "Spring term\n\n"
            + format_report([ROWS[0], [""] * 9])
            + format_report(ROWS[1:])
        },
        {
            "logs_csv": format_report(
                [[*entry[:5], "…", *entry[6:]] for entry in ROWS], "Zeit,b,c,d,e,f,g,h,i"
            )
        },
        {"logs_csv": format_report([entry[:6] for entry in ROWS], HEADER.partition(",Desc")[0])},
        {"logs_xlsx": make_workbook(ROWS)},
        {
            "logs_xlsx": make_workbook(
                make_descending_rows(*(datetime(2024, 1, 2, hour) for hour in (9, 8, 0)))
            )
        },
        {"x_csv": format_report(ROWS[:2]), "y_csv": format_report(ROWS[1:])},
    ],
)
def test_build_reads_every_moodle_report_layout(build_graph, files):
    assert get_histories(build_graph(**files)) == [["a", "b", "c"]]


def test_build_orders_yearless_report_across_two_years(build_graph):
    days = ["1 Mar", "1 Dec", "1 Sep", "1 Jun", "1 Apr", "20 Feb", "1 Feb"]
    days[2:2] = [f"{day} Oct" for day in range(28, 20, -1)]
    titles = ["Séries", *["Limits"] * 13, "Sets"]
    rows = [
        make_moodle_row(f"{day}, 09:00", f"Page: {t}", "x")
        for day, t in zip(days, titles, strict=True)
    ]
    assert get_histories(build_graph(logs_csv=format_report(rows))) == [["a", "b", "c"]]


def test_build_rejects_invalid_or_ambiguous_report_dates(build_graph):
    with pytest.raises(InputError, match="row 3: the time is no date"):
        build_graph(
            logs_csv=format_report(make_descending_rows("2/02/24, 09:00", "soon", "1/02/24, 09:00"))
        )
    with pytest.raises(InputError, match="day first or month first"):
        build_graph(
            logs_csv=format_report(
                make_descending_rows("2/3/24, 09:00", "1/1/24, 09:00", "3/2/24, 09:00")
            )
        )


def test_read_learners_matches_moodle_ids_and_titles(build_graph, tmp_path):
    rows = [
        make_moodle_row("3/1/24, 09:00", "Quiz: Sets", 1, kind="quiz"),
        make_moodle_row("2/1/24, 09:00", "Page: Limits", 3),
        make_moodle_row("1/1/24, 09:00", "Page: Sets", 2),
        make_moodle_row("1/1/24, 08:00", "Page: Limits", 3, ("Zoë Ash", 13)),
        make_moodle_row("1/1/24, 07:00", "User: Zoë Ash", "", ("Max Orr as Zoë Ash", 13)),
    ]
    (path := tmp_path / "logs.csv").write_text(format_report(rows), encoding="utf-8")
    coincidental_graph = build_graph("id,course,title\n1,c,Sets\n2,c,Limits\n3,c,Series\n")
    assert read_histories(path, coincidental_graph) == {
        "Zoë Ash (12)": ["1", "2"],
        "Zoë Ash (13)": ["2"],
    }
    renamed = build_graph("id,course,title\n2,c,Sets\n3,c,Limits and more\n")
    assert read_histories(path, renamed) == {"Zoë Ash (12)": ["2", "3"], "Zoë Ash (13)": ["3"]}


@pytest.mark.parametrize("serialize", [format_json_lines, json.dumps])
def test_read_learners_uses_bounded_memory(build_graph, tmp_path, serialize):
    graph, path = build_graph(), tmp_path / "log"
    path.write_text(serialize([make_statement("a", 1, result={"response": "x" * 10_000})] * 2000))
    tracemalloc.start()
    assert list(read_histories(path, graph).values()) == [["a"]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


def test_recommend_returns_learner_ids_of_the_log(kg, sample_files, tmp_path):
    (path := tmp_path / "log").write_text(
        format_json_lines([make_statement("algebra-3", 2), make_statement("algebra-2", 1)])
    )
    [best] = json.loads(kg("recommend", *sample_files, "--views", path, "-k", 1, "--json"))
    assert (best["learner"], best["lecture"]) == ("mailto:ann@example.org", "algebra-4")


def test_build_reads_real_moodle_report(real_data, build_graph):
    log = (real_data / "exports/logs/moodle-report.csv.gz").read_bytes()
    graph = build_graph("id,course,title\n1,c,Lecture 1\n2,c,Lecture 2\n", logs_csv_gz=log)
    assert "1,168 of 19,296 events matched" in graph.notes[0]  # 602 + 566 rows
