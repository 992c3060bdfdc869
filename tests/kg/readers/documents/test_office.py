"""Word documents and PowerPoint slides as lectures."""

import io
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kg.readers.document_text import PROPERTY_SETTINGS, fill_templates, read_content
from tests.kg.readers.exports import get_outline, join_notes, read_catalogue, write_bundle

NAMESPACES = " ".join(f'xmlns:{prefix}="urn:{prefix}"' for prefix in ("w", "m", "mc", "a", "r"))


def build_package(main, parts, declaration='Override PartName="/{}"'):
    types = f'<Types><{declaration.format(main)} ContentType="x.main+xml"/></Types>'
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("[Content_Types].xml", types)
        for name, content in parts.items():
            archive.writestr(name, content.replace(">", f" {NAMESPACES}>", 1))
    return buffer.getvalue()


def build_relationships(*entries):
    elements = (
        f'<R Id="{id_}" Type="urn:/{kind}" Target="{target}"/>' for id_, kind, target in entries
    )
    return f"<Relationships>{''.join(elements)}</Relationships>"


def build_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def build_styled_paragraph(style, text):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{build_run(text)}</w:p>'


BOX = f"<w:txbxContent><w:p>{build_run('Boxed')}</w:p></w:txbxContent>"
WORD = {
    "word/_rels/document2.xml.rels": build_relationships(("1", "styles", "styles.xml")),
    "word/styles.xml": """<w:styles>
        <w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>
        <w:style w:styleId="Verzeichnis1"><w:name w:val="toc 1"/></w:style></w:styles>""",
    "word/document2.xml": f"""<w:document><w:body>
        {build_styled_paragraph("berschrift1", "Limits")}
        {build_styled_paragraph("Verzeichnis1", "SECRET 3")}
        <w:p>{build_run("A ", '<w:b w:val="0"/>')}{build_run("limit po", "<w:b/>")}
          {build_run("int", "<w:b/>")}
          <w:r><w:tab/><w:instrText>SECRET</w:instrText></w:r>{build_run("SECRET", "<w:vanish/>")}
          <w:moveFrom>{build_run("SECRET")}</w:moveFrom><w:ins>{build_run("of ")}</w:ins>
          <m:sSup><m:e><m:r><m:t>x</m:t></m:r></m:e><m:sup><m:r><m:t>2</m:t></m:r></m:sup></m:sSup>
          <w:r><mc:Choice>{BOX}</mc:Choice><mc:Fallback>{BOX}</mc:Fallback></w:r></w:p>
        <w:tbl><w:tr><w:tc><w:p>{build_run("Cell")}</w:p></w:tc></w:tr></w:tbl></w:body></w:document>""",
}


def build_shape(text, kind="body", bold=0):
    words = f'<a:p><a:r><a:rPr b="{bold}"/><a:t>{text}</a:t></a:r></a:p>'
    return f'<sp><nvSpPr><nvPr><ph type="{kind}"/></nvPr></nvSpPr><txBody>{words}</txBody></sp>'


SLIDES = {
    "ppt/presentation.xml": """<presentation><sldIdLst><sldId id="256" r:id="c"/>
        <sldId id="257" r:id="b"/><sldId id="258" r:id="a"/></sldIdLst></presentation>""",
    "ppt/_rels/presentation.xml.rels": build_relationships(
        ("a", "slide", "slides/1.xml"), ("b", "slide", "/ppt/slides/2.xml"), ("c", "slide", "3.xml")
    ),
    "ppt/3.xml": f"<sld>{build_shape('Week 1')}{build_shape('Series', 'ctrTitle')}"
    f"{build_shape(1, 'sldNum')}</sld>",
    "ppt/slides/2.xml": f'<sld show="0">{build_shape("SECRET")}</sld>',
    "ppt/slides/1.xml": f"<sld>{build_shape('Sums', 'title')}"
    f"{build_shape('ratio test:', bold=1)}</sld>",
    "ppt/slides/_rels/1.xml.rels": build_relationships(
        ("n", "notesSlide", "../notes.xml"), ("d", "diagramData", "../diagram.xml")
    ),
    "ppt/notes.xml": f"<notes>{build_shape('SECRET')}</notes>",
    "ppt/diagram.xml": "<data><pt><t><a:p><a:r><a:t>Step</a:t></a:r></a:p></t></pt></data>",
}


def test_read_document_reads_word_and_powerpoint(tmp_path):
    files = {
        "1.docx": build_package("word/document2.xml", WORD),
        "2.pptx": build_package("ppt/presentation.xml", SLIDES),
        "~$1.docx": "a lock file",
    }
    catalogue = read_catalogue(write_bundle(tmp_path / "course", files))
    assert get_outline(catalogue) == [
        (None, "Limits", "Limits\nA limit point of x^2\nBoxed\nCell"),
        (None, "Series", "Series\nWeek 1\nSums\nratio test:\nStep"),
    ]
    assert catalogue.marked_terms == [["Limits", "limit point"], ["Series", "Sums", "ratio test"]]
    assert "skipped 3 passages of exercises, answers or hidden text" in join_notes(catalogue)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xd0\xcf\x11\xe0",  # how a file with a password opens
        build_package("word/document2.xml", WORD)[:-30],
        build_package("word/gone.xml", WORD),
        build_package("a.xml", {"a.xml": "<a><b>"}),
    ],
    ids=range(5),
)
def test_load_document_reports_a_damaged_package(tmp_path, content):
    catalogue = read_catalogue(
        write_bundle(tmp_path / "course", {"a.docx": content, "b.txt": "Words."})
    )
    assert catalogue.lectures.ids == ["b"]
    assert "damaged or with a password: 'a.docx'" in join_notes(catalogue)


VANISH = "<w:vanish/>"
STYLES = f"""<w:styles>
    <w:style w:styleId="Key"><w:rPr>{VANISH}</w:rPr></w:style>
    <w:style w:styleId="Child"><w:basedOn w:val="Key"/></w:style>
    <w:style w:styleId="Shown"><w:basedOn w:val="Key"/>
      <w:rPr><w:vanish w:val="0"/></w:rPr></w:style>
    <w:style w:styleId="Cycle"><w:basedOn w:val="Cycle"/></w:style>
    <w:style w:styleId="Note"><w:name w:val="Instructor Note"/></w:style></w:styles>"""
KEY_PARAGRAPH = '<w:p><w:pPr><w:pStyle w:val="Key"/></w:pPr>{}</w:p>'
TEXT_BOX = f"<w:txbxContent><w:p>{build_run('SECRET')}</w:p></w:txbxContent>"
WORD_BLOCKS = [
    build_styled_paragraph("Child", "SECRET"),
    build_styled_paragraph("Note", "SECRET"),
    build_styled_paragraph("Shown", "VISIBLE"),
    build_styled_paragraph("Cycle", "VISIBLE"),
    KEY_PARAGRAPH.format(build_run("VISIBLE", '<w:vanish w:val="false"/>')),
    KEY_PARAGRAPH.format(
        build_run("VISIBLE", '<w:rStyle w:val="Key"/>')
    ),  # two styles toggle it off
    f"<w:p>{build_run('SECRET', '<w:rStyle w:val="Child"/>')}{build_run('VISIBLE')}</w:p>",
    f"<w:p><w:pPr><w:rPr>{VANISH}</w:rPr></w:pPr>{build_run('VISIBLE')}</w:p>",
    f"<w:p><m:sup><m:r><m:rPr/><w:rPr>{VANISH}</w:rPr><m:t>SECRET</m:t></m:r></m:sup></w:p>",
    f"<w:p><w:r><w:rPr>{VANISH}</w:rPr>{TEXT_BOX}</w:r></w:p>",
    f'<w:p><w:r><anchor><docPr hidden="1"/>{TEXT_BOX}</anchor></w:r></w:p>',
    f'<w:tbl><w:tblPr><w:tblStyle w:val="Key"/></w:tblPr><w:p>{build_run("SECRET")}</w:p></w:tbl>',
]
HIDDEN_SHAPE = build_shape("SECRET").replace("<nvPr>", '<cNvPr hidden="1"/><nvPr>')
SLIDE_BLOCKS = [
    build_shape("VISIBLE"),
    HIDDEN_SHAPE,
    f'<grpSp><nvGrpSpPr><cNvPr hidden="true"/></nvGrpSpPr>{build_shape("SECRET")}</grpSp>',
    f"<grpSp><nvGrpSpPr><cNvPr/></nvGrpSpPr>{HIDDEN_SHAPE}{build_shape('VISIBLE')}</grpSp>",
]


def read_word_body(body, styles=STYLES, **options):
    parts = WORD | {
        "word/styles.xml": styles,
        "word/document2.xml": f"<w:document><w:body>{body}</w:body></w:document>",
    }
    return read_content("a.docx", build_package("word/document2.xml", parts, **options)).text


def read_slide_body(body):
    parts = SLIDES | {"ppt/3.xml": f"<sld>{body}</sld>", "ppt/slides/1.xml": '<sld show="0"></sld>'}
    return read_content("a.pptx", build_package("ppt/presentation.xml", parts)).text


@pytest.mark.parametrize(
    ("read_body", "templates"), [(read_word_body, WORD_BLOCKS), (read_slide_body, SLIDE_BLOCKS)]
)
@PROPERTY_SETTINGS
@given(data=st.data())
def test_read_document_gives_exactly_the_visible_sentences(read_body, templates, data):
    blocks, sentences = fill_templates(data.draw(st.lists(st.sampled_from(templates), max_size=8)))
    assert read_body("".join(blocks)) == "\n".join(sentences)


@pytest.mark.parametrize(
    "defaults",
    [
        f"<w:docDefaults><w:rPrDefault><w:rPr>{VANISH}</w:rPr></w:rPrDefault></w:docDefaults>",
        f'<w:style w:type="paragraph" w:default="1" w:styleId="N">'
        f"<w:rPr>{VANISH}</w:rPr></w:style>",
    ],
)
def test_extract_word_prose_applies_default_formatting(defaults):
    body = f"<w:p>{build_run('SECRET')}{build_run('Text', '<w:vanish w:val="0"/>')}</w:p>"
    assert read_word_body(body, f"<w:styles>{defaults}</w:styles>") == "Text"


def test_extract_word_prose_decodes_symbols_and_scripts():
    runs = [
        build_run("5 "),
        '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>',
        build_run("m "),
        build_run("£ p", '<w:rFonts w:ascii="Symbol"/>'),
        build_run(" 10"),
        *(build_run(digit, '<w:vertAlign w:val="superscript"/>') for digit in "12"),
    ]
    assert read_word_body(f"<w:p>{''.join(runs)}</w:p>") == "5 μm ≤ π 10^12"


def test_extract_slides_prose_decodes_symbols_and_scripts():
    runs = (
        '<a:r><a:rPr><a:sym typeface="Symbol"/></a:rPr><a:t>a \uf061</a:t></a:r>'
        '<a:r><a:rPr baseline="-25000"/><a:t>i</a:t></a:r>'
    )
    assert read_slide_body(f"<sp><txBody><a:p>{runs}</a:p></txBody></sp>") == "a α_i"


def test_extract_word_prose_finds_a_main_part_with_a_default_content_type():
    body = f"<w:p>{build_run('Text')}</w:p>"
    assert read_word_body(body, declaration='Default Extension="xml"') == "Text"


def test_extract_word_prose_removes_the_speakers_of_a_transcript():
    turns = [("Dana Example", "0:03", "One."), ("Kim Sample", "0:09", "Two.")]
    body = "".join(
        f"<w:p>{build_run(f'{name}   {time}')}<w:r><w:br/></w:r>{build_run(text)}</w:p>"
        for name, time, text in turns
    )
    assert read_word_body(body) == "One.\nTwo."
