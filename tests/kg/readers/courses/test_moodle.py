import pytest

from kg.readers.courses.audience import Audience, classify_group
from tests.kg.readers.exports import get_outline, join_notes
from tests.kg.readers.platform_exports import (
    MoodleBackup,
    build_availability,
    build_fields,
    build_vtt,
    join_text,
    read_files,
)

GROUPS = """<groups><group id="1"><name>Teaching assistants</name></group>
    <group id="2"><name>Tutor group A</name></group><group id="3"><name>Students</name></group>
    <groupings><grouping id="1"><name>Set 1</name><groupid>1</groupid></grouping>
    <grouping id="2"><name>Mixed</name><groupid>1</groupid><groupid>2</groupid></grouping>
    </groupings></groups>"""
DATE = {"type": "date", "d": ">=", "t": 1_424_235_600}
TEACHER, STUDENT = {"type": "role", "id": 3}, {"type": "role", "id": 5}


def build_profile(value, op="isequalto", field="department"):
    return {"type": "profile", "sf": field, "op": op, "v": value}


def build_span(language, text):
    return f'<span lang="{language}" class="multilang">{text}</span>'


@pytest.mark.parametrize(
    ("availability", "is_visible"),
    [
        (build_availability(), True),
        (build_availability(DATE, {"type": "completion", "cm": 1, "e": 1}), True),
        (build_availability(DATE | {"d": "<"}, {"type": "grade", "id": 1, "min": 80}), True),
        (build_availability(DATE | {"t": 4_070_908_800}), False),
        (build_availability(DATE, TEACHER, show=True), False),
        (build_availability(DATE, TEACHER, op="|"), True),
        (build_availability(STUDENT), True),
        (build_availability(STUDENT, op="!&"), False),
        (build_availability(TEACHER, op="!|"), True),
        (build_availability(STUDENT, DATE, op="!|"), False),
        (build_availability(STUDENT, DATE, op="!&"), True),
        (build_availability({"op": "!|", "c": [TEACHER]}, op="!&"), False),
        (build_availability({"type": "group", "id": 1}, show=True), False),
        (build_availability({"type": "group", "id": 2}), True),
        (build_availability({"type": "group", "id": 3}, op="!&"), False),
        (build_availability({"type": "group", "id": 9}), False),
        (build_availability({"type": "group"}), True),
        (build_availability({"type": "grouping", "id": 1}), False),
        (build_availability({"type": "grouping", "id": 2}), True),
        (build_availability(build_profile("Staff"), show=True), False),
        (build_availability(build_profile("Staff", "doesnotcontain")), True),
        (build_availability(build_profile("@student.", "doesnotcontain", "email")), False),
        (build_availability(build_profile("@student.", "contains", "email")), True),
        (build_availability(build_profile("a@student.example", field="email")), False),
        (build_availability(build_profile("Biology"), show=True), True),
        (build_availability(build_profile("1", field="isstaff"), show=True), False),
        ('{"op": "&", "c": [3]}', False),
    ],
)
def test_read_moodle_backup_applies_availability(tmp_path, availability, is_visible):
    backup = MoodleBackup()
    backup.files["groups.xml"] = GROUPS
    backup.add_page("Open.")
    backup.add_page("Activity.", availability=availability)
    backup.add_section(2, availabilityjson=availability)
    backup.add_page("Section.", section=2)
    subsection_id = backup.add_activity("subsection", section=2)
    backup.add_section(3, component="mod_subsection", itemid=subsection_id)
    backup.add_page("Subsection.", section=3)
    expected = ["Open.", "Activity.", "Section.", "Subsection."] if is_visible else ["Open."]
    assert read_files(tmp_path, backup.build()).lectures.texts == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Course staff only", Audience.STAFF),
        ("TAs", Audience.STAFF),
        ("Science Facilitators", Audience.STAFF),
        ("Tutor group 2", Audience.SOME_LEARNERS),
        ("Student teachers", Audience.SOME_LEARNERS),
        ("Teacher training cohort", Audience.SOME_LEARNERS),
        ("All students", Audience.ALL_LEARNERS),
        ("Data", Audience.UNKNOWN),
    ],
)
def test_classify_group_infers_the_audience(name, expected):
    assert classify_group(name) is expected


@pytest.mark.parametrize(
    ("course_permission", "role_id", "capability", "permission", "is_visible"),
    [
        (0, 5, "view", -1, False),
        (0, 5, "addinstance", -1000, True),
        (0, 6, "view", -1000, True),
        (-1, 5, "view", 1, True),
        (-1000, 5, "view", 1, False),
    ],
)
def test_read_moodle_backup_applies_role_overrides(
    tmp_path, course_permission, role_id, capability, permission, is_visible
):
    def build_roles(role_id, capability, permission):
        fields = build_fields(roleid=role_id, capability=capability, permission=permission)
        return f"<roles><role_overrides><override>{fields}</override></role_overrides></roles>"

    backup = MoodleBackup()
    backup.add_page("Restricted.")
    backup.add_activity("book")
    backup.files["course/roles.xml"] = build_roles(5, "mod/page:view", course_permission)
    backup.files["activities/page_1/roles.xml"] = build_roles(
        role_id, f"mod/page:{capability}", permission
    )
    assert ("Restricted." in join_text(read_files(tmp_path, backup.build()))) == is_visible


def test_read_moodle_backup_reads_stealth_activities_that_learners_can_reach(tmp_path):
    backup = MoodleBackup()
    backup.add_section(2, visible=0)
    backup.add_page('<a href="$@PAGEVIEWBYID*3@$">a</a> <a href="$@PAGEVIEWBYID*4@$">b</a>')
    backup.add_page("Stealth.", visibleoncoursepage=0)
    backup.add_page("Linked.", section=2, visible=1)
    backup.add_page("SECRET", section=2, visible=0)
    backup.add_page("SECRET", section=2, visible=1)
    catalogue = read_files(tmp_path, backup.build())
    assert catalogue.lectures.texts == ["a b", "Stealth.", "Linked."]
    assert "2 items hidden from learners" in join_notes(catalogue)


@pytest.mark.parametrize(
    ("language", "content", "expected"),
    [
        ("", f"<p>{build_span('de', 'Hallo')}{build_span('en', 'Hi')}</p>"
             f"<p>{build_span('en', 'Two')} {build_span('fr', 'Deux')}</p>", "Hallo\nTwo"),
        ("en_us", build_span("de", "Hallo") + build_span("en", "A <span>b</span> c"), "A b c"),
        ("", f"{build_span('en', 'Say')} it: {build_span('fr', 'oui')}", "Say it: oui"),
        ("", '<span lang="en">One</span> <span lang="fr">deux</span>', "One deux"),
        ("", '<lang lang="en">One</lang><lang lang="fr">Un</lang>', "One"),
        ("", "{mlang en}A{mlang} and {mlang de}B{mlang}", "A and"),
        ("", "<p>{mlang en}</p><p>A <b>b</b></p><p>{mlang}{MLANG de}</p>X<p>{mlang}C</p>",
         "A b\nC"),
        ("fr", "{mlang de}X{mlang}{mlang es, fr}A{mlang}", "A"),
        ("fr", "{mlang de}X{mlang}{mlang other}A{mlang}", "A"),
        ("", "<p>{mlang de}A{mlang}{mlang en}X{mlang}</p>{mlang en}B{mlang}{mlang fr}X{mlang}",
         "A\nB"),
        ("", "{mlang en}Unclosed", "Unclosed"),
        ("", "A {ifminteacher}<p>SECRET</p>{/ifminteacher}B", "A\nB"),
        ("", '<a href="@@PLUGINFILE@@/a.pdf">A</a> b<div class="solution">SECRET</div>', "A b"),
        ("", '<img src="$@FILEPHP@$$@SLASH@$a.png">A $@FILEPHP@$$@SLASH@$a.pdf b', "A b"),
        ("", "<p>A $@BOOKVIEWBYIDCH*1*2@$ b @@PLUGINFILE@@/a%20b.mp4</p><p>$5 @ c</p>",
         "A b\n$5 @ c"),
    ],
)  # fmt: skip
def test_read_moodle_backup_applies_text_filters(tmp_path, language, content, expected):
    backup = MoodleBackup(language)
    backup.add_page(content)
    assert read_files(tmp_path, backup.build()).lectures.texts == [expected]


def test_read_moodle_backup_filters_titles_and_markdown(tmp_path):
    backup = MoodleBackup()
    content = "[A](@@PLUGINFILE@@/a.pdf) b {mlang en}**c**{mlang}{mlang de}X{mlang}"
    for name in (build_span("en", "A &amp; B") + build_span("de", "X"), "List<T>"):
        backup.add_activity("page", build_fields(name=name, content=content, contentformat=4))
    expected = [("Week 1", "A & B", "A b c"), ("Week 1", "List<T>", "A b c")]
    assert get_outline(read_files(tmp_path, backup.build())) == expected


def test_read_moodle_backup_assigns_files_by_area_and_item(tmp_path):
    def build_video(*tracks):
        elements = "".join(f'<track src="@@PLUGINFILE@@/{track}>' for track in tracks)
        return f'<video><source src="@@PLUGINFILE@@/v.mp4">{elements}</video>'

    backup = MoodleBackup("en")
    chapters = "".join(
        f'<chapter id="{id_}">{build_fields(pagenum=id_, hidden=id_ - 1)}</chapter>'
        for id_ in (1, 2)
    )
    book_id = backup.add_activity("book", f"<chapters>{chapters}</chapters>")
    backup.add_file(book_id, "chapter", "a.de.vtt", build_vtt("SECRET"), itemid=1)
    backup.add_file(book_id, "chapter", "a.en.vtt", build_vtt("Chapter."), itemid=1)
    backup.add_file(book_id, "chapter", "b.vtt", build_vtt("SECRET"), itemid=2)
    video = build_video('1.vtt" kind="chapters"', '2.vtt" srclang="de"', '3%20a.vtt" srclang="en"')
    hidden_video, translated_video = build_video('4.vtt"'), build_video('5.vtt"')
    page_id = backup.add_page(
        f"<p>Before.</p>{video}<p>After.</p><div hidden>{hidden_video}</div>"
        f"{{mlang en}}{{mlang}}{{mlang de}}{translated_video}{{mlang}}"
    )
    for name in ("1", "2", "4", "5"):
        backup.add_file(page_id, "content", f"{name}.vtt", build_vtt("SECRET"))
    backup.add_file(page_id, "content", "3 a.vtt", build_vtt("Spoken."))
    backup.add_file(backup.add_activity("label"), "intro", "a.vtt", build_vtt("Label."))
    backup.add_file(99, "section", "a.vtt", build_vtt("Summary."), itemid=1)
    resource_id = backup.add_activity("resource")
    backup.add_file(resource_id, "content", "main.txt", "Main.", sortorder=1)
    backup.add_file(resource_id, "content", "draft.txt", "SECRET", sortorder=0)
    expected = ["Summary.\nLabel.", "Chapter.", "Before.\nSpoken.\nAfter.", "Main."]
    assert read_files(tmp_path, backup.build()).lectures.texts == expected
