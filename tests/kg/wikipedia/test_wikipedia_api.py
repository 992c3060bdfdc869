import os
from contextlib import ExitStack

import pytest

from kg.errors import InputError
from kg.graph import TAGGED
from kg.graph_file import load_graph
from kg.wikipedia import client
from pipelines.build import build
from tests.kg.wikipedia.wiki_server import PAGES, MockWiki, export_xml, serve_wiki

NAMES = "name\nspeed\nTRIANGLE\nHypotenuse\nDistance\nWork\nMechanical work\nZeal\nPing\nA|Car\n"
MAXLAG_RESPONSE = (
    200,
    {"Retry-After": "7"},
    {"error": {"code": "maxlag", "info": "7 seconds lagged"}},
)


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:
        yield lambda pages=PAGES, **options: stack.enter_context(
            serve_wiki(MockWiki(pages, **options))
        )


@pytest.fixture(autouse=True)
def sleep_calls(monkeypatch):
    seconds = []
    monkeypatch.setattr(client, "sleep", seconds.append)
    return seconds


def build_from_api(source, wiki, **options):
    return build(source, wikipedia=wiki.url, contact="me@example.org", **options)


def test_build_from_api_matches_build_from_dump(start_server, write_source):
    dumped = build(write_source(concepts_csv=NAMES, a_xml=export_xml(PAGES)))
    wiki = start_server()
    fetched = build_from_api(write_source(concepts_csv=NAMES), wiki)
    assert fetched.texts[-1] == "Speed, or pace, is distance over time. See a triangle."
    assert fetched.texts == dumped.texts
    assert fetched.curriculum.concept_lists == dumped.curriculum.concept_lists
    assert [note.partition(": ")[2] for note in fetched.notes] == [
        note.partition(": ")[2] for note in dumped.notes
    ]
    assert any("lhcontinue" in parameters for parameters in wiki.requests)
    for parameters in wiki.requests:
        assert parameters["maxlag"] == "5"
        assert (
            parameters["agent"].startswith("mooc-kg/") and "(me@example.org)" in parameters["agent"]
        )


def test_api_wiki_batches_fifty_long_titles_per_request(start_server, write_source):
    pages = {f"{'矩阵' * 15}{n:03}": f"第{n}页。" for n in range(120)}
    wiki = start_server(pages | {"导数": "变化率。"}, limit=500, variants={"導數": "导数"})
    graph = build_from_api(write_source(concepts_csv="\n".join(["name", "導數", *pages])), wiki)
    assert graph.texts == ["变化率。", *pages.values()]
    batches = [parameters["titles"] for parameters in wiki.requests if "redirects" in parameters]
    assert [len(batch.split("|")) for batch in batches] == [50, 50, 21]


def test_api_client_retries_with_backoff(start_server, write_source, sleep_calls):
    faults = {
        1: MAXLAG_RESPONSE,
        2: (429, {"Retry-After": "60"}, ""),
        3: (503, {}, ""),
        5: (None, {}, ""),
    }
    graph = build_from_api(write_source(concepts_csv="name\nCar\n"), start_server(faults=faults))
    assert graph.texts == ["A car has speed, and is fast."]
    assert sleep_calls == [7, 60, 20, 5]


def test_api_client_resumes_from_cache_after_failure(
    start_server, write_source, tmp_path, kg, sleep_calls
):
    wiki = start_server(faults=dict.fromkeys(range(4, 10), MAXLAG_RESPONSE))
    output = tmp_path / "g.h5"
    command = ["build", write_source(concepts_csv=NAMES), "-o", output, "--wikipedia", wiki.url]
    assert "contact must not be empty" in kg(*command, status=2)
    assert not wiki.requests
    command += ["--contact", "jürgen@example.org"]
    assert "is busy (maxlag). Run the same command later" in kg(*command, status=1)
    assert (len(wiki.requests), len(sleep_calls), output.exists()) == (10, 5, False)

    kg(*command)
    assert wiki.requests[10] == wiki.requests[4]
    request_count, texts = len(wiki.requests), load_graph(output).texts
    kg(*command)
    assert len(wiki.requests) == request_count

    damaged, expired, *_ = (tmp_path / "cache" / "wikipedia").iterdir()
    damaged.write_bytes(damaged.read_bytes()[:20])
    os.utime(expired, (0, 0))
    kg(*command)
    assert (len(wiki.requests), load_graph(output).texts) == (request_count + 2, texts)


def test_api_client_bounds_backoff_and_continuation(start_server, write_source, sleep_calls):
    source = write_source(concepts_csv=NAMES)
    with pytest.raises(ConnectionError, match="HTTP 429"):
        build_from_api(source, start_server(faults={0: (429, {"Retry-After": "3600"}, "")}))
    assert not sleep_calls
    repeated_continuation = 200, {}, {"continue": {"continue": "||"}}
    with pytest.raises(ConnectionError, match="same continuation token twice"):
        build_from_api(
            source, start_server(faults={1: repeated_continuation, 2: repeated_continuation})
        )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((200, {}, "<html>Main Page</html>"), "returned no API response"),
        ((200, {}, {"query": {}}), "incomplete siteinfo"),
        ((200, {}, {"error": {"code": "readapidenied", "info": "Log in."}}), "readapidenied"),
        ((301, {"Location": "/api.php?a=b"}, ""), r"redirects to /api\.php\. "),
        ((403, {}, ""), "denied access"),
        ((None, {}, ""), "did not respond"),
    ],
)
def test_api_client_does_not_retry_permanent_errors(fault, message, start_server, write_source):
    wiki = start_server(faults={0: fault})
    with pytest.raises(InputError, match=message):
        build_from_api(write_source(concepts_csv=NAMES), wiki)
    assert len(wiki.requests) == 1


def test_build_rejects_invalid_wikipedia_options(start_server, write_source):
    wiki = start_server()
    with pytest.raises(InputError, match="must be http"):
        build(write_source(concepts_csv=NAMES), wikipedia="en", contact="me")
    with pytest.raises(InputError, match="needs wikipedia"):
        build(write_source(concepts_csv=NAMES), translate_to=wiki.url)
    with pytest.raises(InputError, match="Choose one"):
        build_from_api(write_source(a_xml=export_xml(PAGES)), wiki)
    with pytest.raises(InputError, match="no concepts to look up"):
        build_from_api(write_source(lectures_csv="id,course,title\n1,c,A\n"), wiki)
    assert not wiki.requests
    with pytest.raises(InputError, match="no concept has a cross-language link"):
        build_from_api(
            write_source(concepts_csv=NAMES), wiki, translate_to=start_server(language="de").url
        )


@pytest.mark.parametrize("prefix", ["nb", "no"])
def test_translate_concepts_remaps_labels_and_tags(prefix, start_server, write_source):
    pages = {"Fart": "Fart er [[lengde]] per tid.", "Avstand": "Et mål.", "Trekant": "Tre sider."}
    other = start_server(pages | {"Lengde": "#OMDIRIGERING [[Avstand]]"}, language="nb")
    links = {"Speed": "Fart", "Distance": "Lengde", "Triangle": "Trekant", "Car": "Fart#Bil"}
    article_url = other.url.replace("w/api.php", "wiki/$1")
    wiki = start_server(
        langlinks={title: {prefix: link, "de": "Anders"} for title, link in links.items()},
        interwikis=[{"prefix": "no", "language": "norsk", "url": article_url}] * (prefix == "no"),
    )
    source = write_source(
        concepts_csv="id,name,text\na,Car,\nb,Pace,\nc,Speed,Mine.\nd,Hypotenuse,\ne,Distance,\n"
        "f,Zeal,\n",
        prerequisites_csv="prerequisite,concept,label\ne,c,1\nc,e,0\nc,a,1\n",
        lectures_csv="id,course,title\n1,k,Intro\n",
        tags_csv="lecture,concept\n1,a\n1,e\n",
    )
    graph = build_from_api(source, wiki, translate_to=other.url)
    assert (graph.ids[:3], graph.names[:2]) == (["c", "e", "1"], ["Fart", "Avstand"])
    assert graph.texts[:2] == ["Fart er lengde per tid.", "Et mål."]
    assert graph.curriculum.concept_lists["links"] == [["Avstand"], []]
    assert graph.curriculum.prerequisites.tolist() == [[0, 1, 0], [1, 0, 1]]
    assert graph.edges[graph.edges[:, 1] == TAGGED].tolist() == [[2, TAGGED, 1]]
    assert [note.rpartition(": ")[2] for note in graph.notes] == [
        "'Zeal'",
        "'Car', 'Hypotenuse'",
        "'Pace'",
        "left out 1 label of those concepts",
    ]
