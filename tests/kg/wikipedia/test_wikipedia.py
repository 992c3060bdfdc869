import bz2
import gzip
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg.errors import InputError
from kg.graph import CONCEPT, TAGGED
from kg.graph_file import load_graph
from kg.readers.assembly import assemble_catalogue
from kg.readers.tabular.tables import read_tables
from kg.utils.progress import ignore_progress
from kg.wikipedia import dump, xml_export
from kg.wikipedia.markup import extract_links
from kg.wikipedia.prose import extract_plain_text
from kg.wikipedia.site import SiteInfo
from kg.wikipedia.steps import enrich_from_dump
from pipelines.build import build
from tests.kg.wikipedia.wiki_server import PAGES, export_xml

XML = export_xml(PAGES)


def get_concepts(graph):
    lists = graph.curriculum.concept_lists
    return {
        name: {"text": graph.texts[n]} | {key: rows[n] for key, rows in lists.items()}
        for n, name in enumerate(graph.names[graph.get_node_slice(CONCEPT)])
    }


def get_tags(graph):
    tags = graph.edges[graph.edges[:, 1] == TAGGED]
    return {(graph.ids[lecture], graph.ids[concept]) for lecture, _, concept in tags}


@pytest.mark.parametrize(
    ("wikitext", "expected"),
    [
        ("{{Box|a={{b}}\n|c=d}}\n:''For a town, see [[X]].''\nA '''b''' [[c|d]]s.", "A b ds."),
        ("A<ref name=x/> b<ref>''c {{d</ref>.<!-- e -->", "A b."),
        ("[[File:A.png|thumb|A [[b]] c]]D.[[Bild:E.jpg|mini|F]][[Category:G]][[de:H]]", "D."),
        ("A.\n:{|\n|-\n| b || c\n|}\nD.<gallery>\nE.png|F\n</gallery>", "A.\nD."),
        ("A ({{IPAc-en|eɪ}}; b) c ({{audio|d}}).__NOTOC__", "A (b) c."),
        ("{{math|1=''x'' = 2}} is {{convert|5|km|mi}} or 6{{e|3}}.", "x = 2 is 5 km or 6×10^3."),
        ("{{val|2|e=3|u=C}}, {{frac|1|2|3}}, {{frac|4}}", "2×10^3 C, 1 2/3, 1/4"),
        ("If <math>a < b</math><math>\\frac{a}{b}</math>, 10<sup>2</sup>.", "If a < b, 10^2."),
        ("A&nbsp;&amp; [https://example.org b] [[wikt:c|c]] [[:Category:D|d]]", "A & b c d"),
        ("A.\n== B ==\nC:\n* d\n== Notes ==\n{{reflist}}\n== Books ==\n* E", "A.\nB\nC:\nd"),
        ("-{H|zh-cn:甲;zh-tw:乙}--{zh-cn:矩阵;zh-tw:矩陣}-是-{表}-。", "矩阵是表。"),
    ],
)
def test_extract_plain_text_renders_markup(wikitext, expected):
    assert extract_plain_text(wikitext, SiteInfo()) == expected


FRAGMENTS = ["{{", "}}", "[[", "]]", "|", "=", "==", "\n", "{|", "|}", "<ref>", "</ref>", "''", "a"]
FRAGMENTS += [
    "convert",
    "val",
    "frac",
    "*",
    ":",
    "<math>",
    "<sup>",
    "&#xD800;",
    "&#1;",
    "<!--",
    " ",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join))
def test_extract_plain_text_keeps_lead_before_broken_markup(suffix):
    text = extract_plain_text(f"A '''lead''' [[b|sentence]].\n\n{suffix}", SiteInfo())
    assert text.split("\n")[0] == "A lead sentence."
    assert text.replace("\n", "").isprintable()


def test_extract_links_normalizes_titles():
    wikitext = (
        "[[set_theory#Axioms|x]] [[Set theory]] [[#Here]] [[Alien: Covenant]] [[Help:Y]] [[fr:Z]] "
        "[[File:A.png|[[caf%C3%A9]]]] <!-- [[No]] --> <nowiki>[[No]]</nowiki> [[ßeta]]"
    )
    assert extract_links(wikitext, SiteInfo()) == ["Set theory", "Alien: Covenant", "Café", "ßeta"]


def test_build_enriches_listed_concepts_from_dump(write_source):
    names = "name\nspeed\nTRIANGLE\nHypotenuse\nDistance\nWork\nZeal\nPing\nCar#\n"
    graph = build(write_source(concepts_csv=names, wiki_xml=XML))
    concepts = get_concepts(graph)
    assert concepts["speed"] == {
        "text": "Speed, or pace, is distance over time. See a triangle.",
        "aliases": ["Pace", "Rate of motion", "Speeds"],
        "links": ["Distance", "Time", "TRIANGLE"],
        "backlinks": ["Car", "Distance"],
        "categories": ["Kinematics", "Motion"],
    }
    assert concepts["Hypotenuse"] == {
        "text": "The hypotenuse is the longest distance.\nLegs\nTwo are legs.",
        "aliases": [],
        "links": ["Distance"],
        "backlinks": ["Distance", "TRIANGLE"],
        "categories": [],
    }
    assert concepts["Distance"]["links"] == ["Hypotenuse", "speed"]
    assert not any(concepts["Work"].values())
    assert graph.notes[0] == "wiki.xml: 3 concepts with no article: 'Car#', 'Ping', 'Zeal'"
    assert "1 concept with an ambiguous title" in graph.notes[1]
    assert graph.notes[1].endswith(": 'Work'")


def test_build_keeps_user_provided_fields(write_source):
    table = "id,name,description,aliases,links\ns,Speed,Mine.,tempo,Light\nWork_(physics),Work,,,\n"
    concepts = get_concepts(build(write_source(concepts_csv=table, wiki_xml=XML)))
    assert (concepts["Speed"]["text"], concepts["Speed"]["links"]) == ("Mine.", ["Light"])
    assert concepts["Speed"]["aliases"][:2] == ["tempo", "Pace"]
    assert concepts["Speed"]["categories"] == ["Kinematics", "Motion"]
    assert concepts["Work"]["text"] == "Work is force times distance."


def test_build_uses_only_synonym_redirects_as_aliases(write_source):
    pages = PAGES | {
        "Attention deficit disorder": "A disorder.",
        "ADD": "#REDIRECT [[Attention deficit disorder]]",
        "Artificial neural network": "A model.",
        "ANN": "#REDIRECT [[Artificial neural network]]",
        "Sports car": "#REDIRECT [[Car]]",
    }
    names = "Speed\nTriangle\nSports car\nMechanical work\nAttention deficit disorder\nANN\n"
    lectures = (
        "id,course,title\n1,c,We add v to a fast hypotenuse\n2,c,A car at work\n"
        "3,c,The land speed record\n4,c,Keep pace with an artificial neural network\n"
    )
    source = write_source(concepts_csv="name\n" + names, lectures_csv=lectures, w=export_xml(pages))
    graph = build(source)
    assert get_tags(graph) == {("3", "Speed"), ("4", "Speed"), ("4", "ANN")}
    assert graph.notes[0].endswith("'Mechanical work -> Work (physics)', 'Sports car -> Car'")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml.bz2", bz2.compress(XML[:999].encode()) + bz2.compress(XML[999:].encode())),
        ("a.xml.gz", gzip.compress(XML.encode("utf-16"))),
        ("a.xml-p1p9.bz2", XML.encode("utf-8-sig")),
        ("export.txt", XML.encode()),
    ],
    ids=range(4),
)
def test_build_detects_dump_by_content(name, content, tmp_path, kg):
    (tmp_path / name).write_bytes(content)
    assert "skipped 1 disambiguation page" in kg("build", tmp_path / name, "-o", tmp_path / "g.h5")
    graph = load_graph(tmp_path / "g.h5")
    assert graph.ids == ["Car", "Distance", "Speed", "Triangle", "Work (physics)"]
    assert get_concepts(graph)["Car"]["links"] == ["Speed"]
    assert "is also an input" in kg("build", tmp_path / name, "-o", tmp_path / name, status=2)


def test_build_merges_dump_parts(write_source):
    pages = list(PAGES.items())
    expected = get_concepts(build(write_source(a_xml=XML)))
    parts = write_source(a_xml=export_xml(dict(pages[::2])), b_xml=export_xml(dict(pages[1::2])))
    assert get_concepts(build([parts, parts / "a.xml"])) == expected


def test_build_uses_siteinfo_of_non_english_dump(write_source):
    pages = {
        "pH": "[[Mynd:Kvarði|Texti]]'''pH''' mælir [[súr]]. [[flokkur:Efnafræði]]",
        "súr": "#TILVÍSUN [[sýra]]",
        "sýra": "Margt. {{aðgreining}}",
        "Template:Aðgreining": "__DISAMBIG__",
    }
    xml = export_xml(pages, "is", category="Flokkur", file="Mynd", case="case-sensitive")
    ((name, concept),) = get_concepts(build(write_source(a_xml=xml))).items()
    assert (name, concept["text"]) == ("pH", "pH mælir súr.")
    assert (concept["links"], concept["categories"]) == (["sýra"], ["Efnafræði"])


@pytest.mark.parametrize("years", [(1, 2, 3), (3, 2, 1)])
def test_build_uses_latest_revision(years, write_source):
    revision = "<revision><timestamp>200{0}</timestamp><text>Year {0}.</text></revision>"
    xml = f"<mediawiki><page><title>A</title>{''.join(map(revision.format, years))}</page>"
    assert build(write_source(a_xml=xml + "</mediawiki>")).texts == ["Year 3."]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a_xml": XML[:-40]}, r"a.xml, row \d+: the XML is cut off"),
        ({"a_xml_bz2": bz2.compress(XML.encode())[:-30]}, "packed data is cut off"),
        ({"a_xml": '<!DOCTYPE mediawiki [<!ENTITY e SYSTEM "b.txt">]>' + XML}, "has a DOCTYPE"),
        ({"a_xml": XML, "b_xml": export_xml({}, "de")}, "another language"),
        ({"a_xml": export_xml({"Category:A": "B"})}, "holds no article"),
        ({"a_xml": XML, "train_tsv": "a\tb\tc\n"}, "general graph"),
    ],
)
def test_build_rejects_invalid_dump(files, message, write_source):
    with pytest.raises(InputError, match=message):
        build(write_source(**files))


def test_build_enforces_dump_size_limits(write_source, monkeypatch):
    monkeypatch.setattr(dump, "MAX_ARTICLES", 3)
    with pytest.raises(InputError, match="more than 3 articles"):
        build(write_source(a_xml=XML))
    assert build(write_source(a_xml=XML, concepts_csv="name\nCar\n")).texts[0].startswith("A car")
    monkeypatch.setattr(xml_export, "MAX_PAGE_BYTES", 2**20)
    with pytest.raises(InputError, match="a page holds more than 1 MiB"):
        build(write_source(a_xml=export_xml({"A": "a" * 2**21})))


@pytest.mark.parametrize("wikitext", ["{{a|" * 50_000, "{" * 3000 + "}" * 3000], ids=range(2))
def test_build_reports_unparsable_page(wikitext, write_source):
    graph = build(write_source(a_xml=export_xml({"A": wikitext, "B": "Sound."})))
    assert graph.texts == ["", "Sound."]
    assert graph.notes == ["a.xml: 1 concept whose article has no readable prose: 'A'"]


def test_enrich_from_dump_uses_bounded_memory(write_source):
    pages = {f"Page {n}": "[[Other]] " + "word " * 1000 for n in range(2000)}
    source = write_source(concepts_csv="name\nPage 7\n", b_xml=export_xml(pages))
    catalogue = assemble_catalogue([read_tables({"concepts": [source / "concepts.csv"]})])
    tracemalloc.start()
    enriched = enrich_from_dump(catalogue, [source / "b.xml"], ignore_progress)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert enriched.concepts.texts[0].startswith("Other word")
    assert peak < (source / "b.xml").stat().st_size / 5


def test_build_reads_real_dumps(real_data, write_source):
    directory = real_data / "exports" / "wikipedia"
    names = write_source(concepts_csv="name\nanova\nAmpere\nAlien\n")
    graph = build([names, directory / "enwiki-206-pages.xml.bz2"])
    concepts = get_concepts(graph)
    assert concepts["anova"]["text"].startswith("Analysis of variance (ANOVA) is a collection of")
    assert "Coulomb" in concepts["Ampere"]["links"]
    assert "SI base units" in concepts["Ampere"]["categories"]
    assert graph.notes[0].endswith("'Alien'")
    (bulgarian,) = build(directory / "bgwiki-utf16.xml.bz2").texts
    assert bulgarian.startswith("Григорианският календар (понякога")
    for text in [*graph.texts, bulgarian, *build(directory / "enwiki-tables.xml.bz2").texts]:
        assert not any(mark in text for mark in ("{{", "[[", "<ref", "||", "thumb|", "''"))
