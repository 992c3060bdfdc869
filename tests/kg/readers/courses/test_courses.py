import pytest

from kg.errors import InputError
from tests.kg.readers.exports import (
    OLX,
    OLX_OUTLINE,
    get_outline,
    join_notes,
    read_catalogue,
    write_bundle,
)


def test_read_olx_course_reads_pointers_and_inline_blocks(tmp_path):
    catalogue = read_catalogue(write_bundle(tmp_path / "course", OLX))
    assert get_outline(catalogue) == OLX_OUTLINE
    assert (catalogue.courses.ids, catalogue.courses.names) == (["U+Alg.1+run"], ["Algebra"])
    assert catalogue.marked_terms == [["Basis"], ["matrix"]]
    assert {
        *("s1", "u1", "h1", "v1", "e1"),
        "block-v1:U+Alg.1+run+type@video+block@v1",
        "i4x://U/Alg.1/sequential/s1",
        "i4x-U-Alg_1-video-v1",
    } <= set(catalogue.lecture_keys[0])
    for expected_note in (
        "an Open edX course: 1 course, 2 modules, 2 lectures, 12 words",
        "1 unit hidden from learners: 'Key'",
        "1 lecture hidden from learners: 'by policy'",
        "1 video with no transcript: 'Mute'",
        "1 component of a type that is not read: 'poll'",
        "missing from it: 'vertical/gone.xml'",
        "1 pointer leading back",
        "1 exercise",
        "1 unit in draft",
    ):
        assert expected_note in join_notes(catalogue)


def test_read_olx_course_rejects_exponential_pointers(tmp_path, monkeypatch):
    monkeypatch.setattr("kg.readers.courses.olx.MAX_BLOCKS", 500)
    files = {
        f"vertical/u{level}.xml": "<vertical>"
        + f'<vertical url_name="u{level + 1}"/>' * 9
        + "</vertical>"
        for level in range(1, 20)
    }
    with pytest.raises(InputError, match="more than 500 blocks"):
        read_catalogue(write_bundle(tmp_path / "course", OLX | files))


@pytest.mark.parametrize(
    "declared",
    [
        '<!ENTITY e9 SYSTEM "{outside}">',
        '<!ENTITY e0 "ha">'
        + "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10)),
    ],
    ids=["outside", "multiplying"],
)
def test_read_xml_rejects_external_and_recursive_entities(tmp_path, declared):
    (tmp_path / "outside.txt").write_text("SECRET")
    declared = declared.replace("{outside}", str(tmp_path / "outside.txt"))
    files = OLX | {"html/h1.xml": f"<!DOCTYPE html [{declared}]><html>&e9;</html>"}
    with pytest.raises(InputError, match=r"h1\.xml, row 1: not well-formed"):
        read_catalogue(write_bundle(tmp_path / "course", files))


def build_page(title, text, state="active"):
    head = f'<title>{title}</title><meta name="workflow_state" content="{state}"/>'
    return f"<html><head>{head}</head><body>{text}</body></html>"


@pytest.mark.parametrize("version", ["imscc", "imsccv1p1", "imsccv1p3"])
def test_read_cartridge_reads_published_pages(tmp_path, version):
    def build_item(name, title=""):
        return f'<item identifier="i{name}" identifierref="{name}"><title>{title}</title></item>'

    staff = "<intendedEndUserRole><value>Instructor</value></intendedEndUserRole>"
    manifest = f"""<manifest identifier="m" xmlns="http://www.imsglobal.org/xsd/{version}/imscp_v1p1">
      <metadata><lom xmlns="lom"><general><title><string>Optics</string></title></general></lom>
      </metadata><organizations><organization><item identifier="root">
        <item identifier="m1"><title>Light</title>{build_item("a", "Rays")}
          {build_item("quiz", "Quiz")}
          <item identifier="sub"><title>More</title>{build_item("b", "Waves")}</item>
          {build_item("staff", "Plan")}{build_item("a", "Rays again")}</item>
        <item identifier="m2"><title>Draft</title>{build_item("c", "Soon")}</item>
      </item></organization></organizations><resources>
        <resource identifier="a" type="webcontent" href="a%20b.html"/>
        <resource identifier="b" type="webcontent" xml:base="pages/"><file href="b.htm"/></resource>
        <resource identifier="c" type="webcontent" href="secret.html"/>
        <resource identifier="staff" type="webcontent" href="secret.html">
          <metadata><lom><educational>{staff}</educational></lom></metadata></resource>
        <resource identifier="quiz" type="imsqti_xmlv1p2/imscc_xmlv1p1/assessment" href="q.xml"/>
        <resource identifier="d" type="webcontent" href="wiki_content/d.html"/>
        <resource identifier="e" type="webcontent" href="wiki_content/e.html"/>
      </resources></manifest>"""
    files = {
        "imsmanifest.xml": manifest,
        "course_settings/module_meta.xml": """<modules xmlns="canvas"><module identifier="m2">
            <workflow_state>unpublished</workflow_state></module></modules>""",
        "a b.html": build_page("x", "Straight <i>lines</i>."),
        "pages/b.htm": "<p>Côté onde, déjà étudié.</p>".encode("cp1252"),
        "secret.html": "SECRET",
        "wiki_content/d.html": build_page("Extra", "<h1>Lenses</h1>"),
        "wiki_content/e.html": build_page("Later", "SECRET", "unpublished"),
    }
    catalogue = read_catalogue(write_bundle(tmp_path / "a.imscc", files))
    assert get_outline(catalogue) == [
        ("Light", "Rays", "Straight lines."),
        ("Light", "Waves", "Côté onde, déjà étudié."),
        (None, "Extra", "Lenses"),
    ]
    assert catalogue.courses.names == ["Optics"]
    assert {"a", "ia"} <= set(catalogue.lecture_keys[0])
    assert "3 items hidden from learners: 'Plan', 'Soon', 'e.html'" in join_notes(catalogue)
    assert "1 assessment" in join_notes(catalogue)


def build_elements(**fields):
    return "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())


def test_read_moodle_backup_reads_visible_activities(tmp_path):
    def build_lesson_page(id_, **fields):
        return f'<page id="{id_}">{build_elements(**fields)}</page>'

    chapters = [
        build_elements(pagenum=10, title="Last", content="z"),
        build_elements(pagenum=2, title="First", content="a"),
        build_elements(pagenum=3, title="Draft", content="SECRET", hidden=1),
        build_elements(pagenum=4, title="Below", content="SECRET", subchapter=1),
    ]
    pages = (
        build_lesson_page(7, prevpageid=9, nextpageid=8, qtype=20, title="Two", contents="b")
        + build_lesson_page(8, prevpageid=7, nextpageid=0, qtype=3, title="Ask", contents="SECRET")
        + build_lesson_page(9, prevpageid=0, nextpageid=7, qtype=20, title="One", contents="a")
    )
    activities = {
        1: (
            "page",
            build_elements(
                content="&lt;p&gt;{mlang en}Mean{mlang}{mlang de}SECRET{mlang}&lt;/p&gt;"
            ),
        ),
        2: (
            "book",
            build_elements(
                chapters="".join(build_elements(chapter=chapter) for chapter in chapters)
            ),
        ),
        3: ("lesson", build_elements(pages=pages)),
        4: ("page", build_elements(content="SECRET")),
        5: ("subsection", ""),
        6: ("resource", ""),
        7: (
            "glossary",
            build_elements(
                entries=build_elements(
                    entry=build_elements(concept="Mean", definition="An average")
                )
            ),
        ),
        8: ("quiz", ""),
        9: ("label", build_elements(intro="word " * 150)),
    }
    entries = "".join(
        build_elements(
            activity=build_elements(moduleid=id_, modulename=kind, title=f"{kind} {id_}")
        )
        for id_, (kind, _) in activities.items()
    )
    file = build_elements(
        contenthash="abcd", contextid=60, filearea="content", filename="notes.txt"
    )
    files = {
        "moodle_backup.xml": build_elements(
            backup=build_elements(
                information=build_elements(contents=build_elements(activities=entries))
            )
        ),
        "course/course.xml": build_elements(
            course=build_elements(shortname="S1", fullname="Stats", summary="$@NULL@$")
        ),
        "sections/a/section.xml": build_elements(
            section=build_elements(number=10, name="$@NULL@$", sequence="3,5,9")
        ),
        "sections/b/section.xml": build_elements(
            section=build_elements(number=2, name="A &amp;amp; B", sequence="2,1,4")
        ),
        "sections/c/section.xml": build_elements(
            section=build_elements(number=1, sequence="6", component="mod_subsection", itemid=50)
        ),
        "files.xml": build_elements(files=build_elements(file=file)),
        "files/ab/abcd": "Filed.",
    }
    for id_, (kind, body) in activities.items():
        directory = f"activities/{kind}_{id_}"
        files[f"{directory}/module.xml"] = build_elements(
            module=build_elements(visible=int(id_ != 4))
        )
        files[f"{directory}/{kind}.xml"] = (
            f'<activity contextid="{id_}0"><{kind} id="{id_}0">{body}</{kind}></activity>'
        )
    catalogue = read_catalogue(write_bundle(tmp_path / "backup.mbz", files))
    assert get_outline(catalogue) == [
        ("A & B", "book 2", "First\na\nLast\nz"),
        ("A & B", "page 1", "Mean"),
        ("Section 10", "Section 10", " ".join(["word"] * 150)),
        ("Section 10", "lesson 3", "One\na\nTwo\nb"),
        ("Section 10", "resource 6", "Filed."),
    ]
    assert catalogue.lecture_keys[1] == ["1", "page 1"]
    assert (catalogue.concepts.names, catalogue.concepts.texts) == (["Mean"], ["An average"])
    assert catalogue.courses.texts == [""]
    for expected_note in (
        "1 item hidden",
        "2 book chapters hidden",
        "1 lesson question",
        "type quiz",
    ):
        assert expected_note in join_notes(catalogue)


def test_read_cnxml_collection_shares_a_section_between_books(tmp_path):
    def build_collection(title, content):
        return build_elements(
            collection=build_elements(metadata=build_elements(title=title), content=content)
        )

    chapter = build_elements(
        subcollection=build_elements(title="Motion", content='<module document="m1"/>')
    )
    files = {
        "collections/one.collection.xml": build_collection(
            "One", '<module document="m0"/>' + chapter
        ),
        "collections/two.collection.xml": build_collection(
            "Two", build_elements(subcollection=build_elements(title="U", content=chapter))
        ),
        "modules/m0/index.cnxml": "<document><title>Preface</title></document>",
        "modules/m1/index.cnxml": """<document xmlns="x" xmlns:m="m"><title>Speed</title><content>
            <para>The <term>speed</term> is <m:math><m:mfrac><m:mn>1</m:mn><m:mn>2</m:mn></m:mfrac>
            </m:math> (<link target-id="f"/>).</para><note class="os-teacher">SECRET</note>
            <exercise><problem>SECRET</problem><solution>SECRET</solution></exercise>
            <example><exercise><solution>Divide.</solution></exercise></example></content>
            <glossary><definition><term>speed</term><meaning>how fast</meaning></definition>
            </glossary></document>""",
    }
    catalogue = read_catalogue(write_bundle(tmp_path / "books.tar.xz", files))
    assert get_outline(catalogue) == [("Motion", "Speed", "The speed is 1/2.\nDivide.")] * 2
    assert catalogue.lectures.ids == ["one/m1", "two/m1"]
    assert (catalogue.concepts.names, catalogue.concepts.texts) == (["speed"], ["how fast"])
    assert "1 section outside the chapters: 'Preface'" in join_notes(catalogue)


def test_build_command_reports_read_and_skipped_items(tmp_path, kg):
    output = kg("build", write_bundle(tmp_path / "a.zip", OLX), "-o", tmp_path / "graph.h5")
    assert output.startswith("read a.zip, an Open edX course: 1 course, 2 modules, 2 lectures")
    assert "warning: a.zip: skipped 1 video with no transcript: 'Mute'" in output
    assert "is also an input" in kg("build", tmp_path / "a.zip", "-o", tmp_path / "a.zip", status=2)


@pytest.mark.parametrize(
    ("name", "modules", "lectures"),
    [
        ("olx/openedx-demo-2024.tar.gz", 6, 17),
        ("olx/demo-test-course.tar.gz", 8, 48),
        ("cartridge/ally-workshop.imscc", 3, 10),
        ("moodle/intro_to_stats.mbz", 12, 27),
        ("subtitles/huggingface-course.tar.gz", 0, 82),
        ("subtitles/cucumber-school-vtt.tar.gz", 10, 19),
        ("cnxml/osbooks-physics.tar.xz", 23, 98),
    ],
)
def test_read_export_counts_the_lectures_of_real_exports(real_data, name, modules, lectures):
    catalogue = read_catalogue(real_data / "exports" / name)
    assert (len(catalogue.curriculum.module_titles), len(catalogue.lectures)) == (modules, lectures)
    for artifact in ("NOT_LECTURE_TEXT", "Teacher Support", " --> ", "\ufeff"):
        assert artifact not in "".join(catalogue.lectures.texts)
