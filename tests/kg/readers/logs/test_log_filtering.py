"""Which events of a log become views: id kinds, teaching material, staff, and privacy."""

import pytest

from kg.errors import InputError
from pipelines.build import build
from tests.kg.readers.logs.test_logs import (
    LECTURES,
    format_json_lines,
    format_report,
    get_histories,
    make_edx_event,
    make_moodle_row,
    make_statement,
)

NUMBERED_LECTURES = "id,course,title\n2,c,Cells\n3,c,Genes\n4,c,Enzymes\n"
TESS = {"mbox": "mailto:tess@example.org"}
BLOCK = "xblock/block-v1:Org+N1+2024+type@{}+block@{}"


@pytest.fixture
def build_graph(write_source):
    def build_from_files(lectures=LECTURES, **files):
        return build(
            write_source(**files, **{"lectures_csv": lectures} if lectures else {}), mine=0
        )

    return build_from_files


def make_activity(path, activity_type="", title=""):
    definition = {"type": f"https://types.example/{activity_type}" * bool(activity_type)}
    return {"id": f"https://lms.example/{path}", "definition": definition | {"name": {"en": title}}}


def make_view_log(*activities):
    return format_json_lines(
        make_statement("", n, "viewed", object=entry) for n, entry in enumerate(activities)
    )


def test_build_joins_only_moodle_course_module_ids(build_graph):
    log = make_view_log(
        make_activity("course/view.php?id=2", "course", "Cells"),
        make_activity("course/section.php?id=2", "section"),
        make_activity("mod/forum/discuss.php?d=2", "discussion", "Cells"),
        make_activity("message?id=2", "chat-message"),
        make_activity("mod/quiz/attempt.php?attempt=9&cmid=2", "attempt"),
        make_activity("mod/forum/view.php?id=9", "forum", "Cells"),
        make_activity("mod/page/view.php?id=4", "page", "Enzymes"),
        make_activity("mod/book/view.php?id=3&chapterid=2", "chapter", "Alleles"),
    )
    assert get_histories(build_graph(NUMBERED_LECTURES, log_jsonl=log)) == [["4", "3"]]


def test_build_joins_only_one_numbering_of_plain_activities(build_graph):
    log = make_view_log(
        make_activity("quizzes/2", "assessment"),
        make_activity("files/2", "file"),
        make_activity("videos/3"),
    )
    assert get_histories(build_graph(NUMBERED_LECTURES, log_jsonl=log)) == [["3"]]


def test_build_reads_open_edx_navigation_statements(build_graph):
    ending_point = {"http://id.tincanapi.com/extension/ending-point": "next unit"}
    log = [
        make_statement(
            "", minute, "navigated", object=make_activity(BLOCK.format(*block)), **overrides
        )
        for minute, block, overrides in (
            (0, ("problem", "c"), {}),
            (1, ("sequential", "a"), {}),
            (2, ("sequential", "b"), {}),
            (3, ("sequential", "a"), {"context": {"extensions": ending_point}}),
        )
    ]
    assert get_histories(build_graph(log_jsonl=format_json_lines(log))) == [["a", "b"]]


def test_build_makes_lectures_only_of_teaching_material(build_graph):
    log = make_view_log(
        make_activity("mod/page/view.php?id=5", "page", "Private messages"),
        make_activity("python/comments", "", "Comments"),
        make_activity("videos/messages", "video", "Messages"),
        make_activity("message?id=31", "chat-message", "Secret"),
        make_activity("conversations/12", "", "Secret"),
        make_activity("x/1", "journal-entry", "Secret"),
        make_activity("notes/index.php", "webpage", "Secret"),
        make_activity("mod/assign/view.php?id=22#submission", "submission", "Secret"),
        make_activity("mod/journal/view.php?id=23", "module", "Secret"),
        make_activity("mod/lesson/view.php?id=24&pageid=1", "cmi.interaction", "Secret"),
    )
    graph = build_graph(None, log_jsonl=log)
    assert graph.names[graph.get_node_slice("lecture")] == [
        "Private messages",
        "Comments",
        "Messages",
    ]
    assert "Secret" not in str(graph.notes)


@pytest.mark.parametrize(
    ("description", "is_staff"),
    [
        ("created the 'page' activity with course module id '90'.", True),
        ("has graded the submission '4' for the user with id '12' for the assignment", True),
        ("viewed the grader report in the gradebook.", True),
        ("has logged in as the user with id '12'.", True),
        ("has created the post with id '3' in the discussion with id '1'", False),
        ("created the page with id '3' for the wiki with course module id '7'.", False),
        ("assessed the submission with id '4' for the user with id '12' in the workshop", False),
        ("updated the grade with id '5' for the user with id '2' for the grade item", False),
        ("enrolled the user with id '2' using the enrolment method 'self' in the course", False),
    ],
)
def test_build_skips_moodle_staff_across_files(build_graph, description, is_staff):
    time = "2024-03-01 09:00"
    views = [
        make_moodle_row(time, "Page: Sets"),
        make_moodle_row(time, "Page: Limits", 91, ("Tess Orr", 2)),
    ]
    evidence = [time, "Tess Orr", "-", "Other", "", "", f"The user with id '2' {description}"]
    graph = build_graph(a_csv=format_report(views), b_csv=format_report([evidence]))
    assert get_histories(graph) == ([["a"]] if is_staff else [["a"], ["b"]])
    assert ("a.csv: skipped 1 event by 1 staff member" in graph.notes) == is_staff


@pytest.mark.parametrize(
    ("evidence", "is_staff"),
    [
        (make_edx_event("/courses/course-v1:Org+N1+2024/instructor/api/get_students", 0), True),
        (make_edx_event("/course/course-v1:Org+N1+2024", 0, course=""), True),
        (make_edx_event("edx.instructor.report.downloaded", 0), True),
        (make_edx_event("edx.forum.thread.created", 0, {"user_course_roles": ["staff"]}), True),
        (
            make_edx_event("edx.grades.problem.rescored", 0, {"instructor_id": 5}, username="al"),
            True,
        ),
        (make_edx_event("edx.forum.thread.created", 0, {"user_forums_roles": ["Student"]}), False),
        (make_edx_event("openassessmentblock.peer_assess", 0), False),
        (make_edx_event("/courses/course-v1:Org+N1+2024/courseware/w/instructor", 0), False),
        (make_edx_event("list-students", 0, course="course-v1:Org+Other+2024"), False),
    ],
)
def test_build_skips_open_edx_staff_in_their_course(build_graph, evidence, is_staff):
    learner_view = make_edx_event(
        "play_video", 1, {"id": "a"}, username="al", context={"user_id": 6}
    )
    log = [learner_view, make_edx_event("play_video", 2, {"id": "b"}), evidence]
    assert (
        get_histories(build_graph(tracking_log=format_json_lines(log)))
        == [["a"], ["b"]][: 2 - is_staff]
    )


@pytest.mark.parametrize(
    ("learner_host", "expected"),
    [("learn.example.org", [["a"]]), ("preview.example.org", [["a"], ["b"]])],
)
def test_build_takes_a_preview_host_for_staff_only_beside_another_host(
    build_graph, learner_host, expected
):
    context = {"course_id": "course-v1:O+N+R"}
    log = [
        make_edx_event(
            "play_video", 1, {"id": "a"}, username="al", context=context, host=learner_host
        ),
        make_edx_event("play_video", 2, {"id": "b"}, context=context, host="preview.example.org"),
    ]
    actual = get_histories(build_graph(tracking_log=format_json_lines(log)))
    assert [[item[-1] for item in history] for history in actual] == expected


@pytest.mark.parametrize(
    ("verb", "path", "activity_type", "overrides", "is_staff"),
    [
        ("scored", "s/1", "submission", {"context": {"instructor": TESS}}, True),
        ("scored", "s/1", "submission", {"context": {"instructor": {"member": [TESS]}}}, True),
        ("create", "mod/forum/view.php?id=7", "forum", {"actor": TESS}, True),
        ("edited", "courses/1", "course", {"actor": TESS}, True),
        ("receive", "r/1", "review", {"actor": TESS, "context": {"instructor": TESS}}, False),
        ("create", "mod/forum/discuss.php?d=7", "discussion", {"actor": TESS}, False),
        ("create", "mod/bigbluebuttonbn/view.php?id=7", "meeting", {"actor": TESS}, False),
        ("created", "uploads/1", "file", {"actor": TESS}, False),
    ],
)
def test_build_skips_xapi_staff(build_graph, verb, path, activity_type, overrides, is_staff):
    evidence = make_statement(
        "", 0, verb, object=make_activity(path, activity_type, "T"), **overrides
    )
    log = [make_statement("a", 1), make_statement("b", 2, actor=TESS), evidence]
    assert (
        get_histories(build_graph(log_jsonl=format_json_lines(log)))
        == [["a"], ["b"]][: 2 - is_staff]
    )


def test_build_reads_or_rejects_a_report_without_descriptions(build_graph):
    header = "Heure,Nom complet,Utilisateur concerné,Contexte de l'événement,Composant,Nom"
    rows = [
        [time, "11", "-", f"Fichier: {title}", "Fichier", "Module de cours consulté"]
        for time, title in (("4 janv. 26, 10:50:00", "Files"), ("4 déc. 25, 10:49:00", "Piles"))
    ]
    graph = build_graph(None, logs_csv=format_report(rows, header))
    assert get_histories(graph) == [["Fichier: Piles", "Fichier: Files"]]
    with pytest.raises(InputError, match="without its description column"):
        build_graph(
            None, logs_csv=format_report([[*entry[:5], "Katsottu"] for entry in rows], header)
        )


def test_build_applies_one_reports_date_order_to_another(build_graph):
    graph = build_graph(
        a_csv=format_report([make_moodle_row("1/13/2024 09:00", "Page: Sets")]),
        b_csv=format_report([make_moodle_row("3/1/2024 09:00", "Page: Limits", 91)]),
    )
    assert get_histories(graph) == [["a", "b"]]


def test_build_stores_no_cell_or_learner_file_name_of_a_views_table(write_source, tmp_path):
    source = write_source(
        lectures_csv=LECTURES, views_csv="learner,lecture\nann,a\nb,bob.ray@example.edu\n"
    )
    (extra := tmp_path / "views-cy.quill.csv").write_text("learner,lecture\ncy.quill,a\nx,55019\n")
    graph = build([source, extra], tmp_path / "graph.h5", mine=0)
    assert "views.csv: skipped 1 view of lectures that the catalogue lacks (row 3)" in graph.notes
    stored = (tmp_path / "graph.h5").read_bytes()
    assert [word for word in (b"bob.ray", b"quill", b"55019") if word in stored] == []
