"""The report in Chromium. Each test also fails on a console error or a request."""

import pytest

from pipelines.report.writer import write_report
from tests.pipelines.browser import browser as browser
from tests.pipelines.browser import expect, open_page
from tests.pipelines.reports import SCIENCE, read_page_data, write_graph_and_table

MARKUP = "</script><img src=x onerror=alert(1)> <b>$style</b> &amp; <!-- \"'" + "W" * 60
CATALOGUES = {
    "markup in titles": {
        "concepts": [
            ("name", "description"),
            (MARKUP, MARKUP),
            ("__proto__", ""),
            ("a/b %zz #c", ""),
        ],
        "lectures": [
            ("id", "course", "module", "title", "text"),
            (MARKUP + "1", MARKUP, MARKUP, MARKUP, "a/b %zz #c"),
            ("constructor", MARKUP, MARKUP, "a/b %zz #c", MARKUP),
        ],
        "prerequisites": [
            ("prerequisite", "concept"),
            (MARKUP, "a/b %zz #c"),
            ("__proto__", MARKUP),
        ],
    },
    "concepts alone": {"concepts": SCIENCE["concepts"]},
    "lectures alone": {"lectures": SCIENCE["lectures"][:3]},
    "one of each": {
        "concepts": SCIENCE["concepts"][:2],
        "lectures": SCIENCE["lectures"][:2],
    },
    "Chinese": {
        "concepts": [("name", "description"), ("极限", "趋近的值。"), ("导数", "差商的极限。")],
        "lectures": [
            ("id", "course", "title", "text"),
            ("甲", "微积分", "导数", "我们用极限来求导数。导数描述变化。"),
            ("乙", "微积分", "极限", "数列的极限。函数的极限。"),
        ],
    },
}


@pytest.fixture(scope="module")
def science(tmp_path_factory):
    directory = tmp_path_factory.mktemp("science")
    return write_report(*write_graph_and_table(directory, SCIENCE), directory / "report.html").path


@pytest.fixture
def open_report(browser):
    context, errors = browser.new_context(offline=True), []
    yield lambda path, width=1200: open_page(context, path, errors, width)
    context.close()
    assert errors == []


def press_tab_until(page, text):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == text:
            return
    pytest.fail(f"The Tab key never reaches {text!r}")


def test_page_navigates_to_every_view_by_keyboard(open_report, science):
    page = open_report(science)
    expect(page.locator(".card.early")).to_contain_text("Taught 2 lectures later, in Enzymes")
    expect(page.locator(".card.gaps")).to_contain_text("Taught in chem: Molecules")
    expect(page.locator(".card.overlaps")).to_contain_text("67%")

    page.keyboard.type("/GLYCO")
    for key in ("ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("glycolysis")
    expect(page.locator("h1")).to_be_focused()
    expect(page.locator(".path li").last).to_contain_text("glycolysisGlycolysis")
    expect(page.locator(".graph path").first).to_be_attached()

    for link in ("enzyme", "Enzymes", "bio"):
        press_tab_until(page, link)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text(link)
    expect(page.locator(".timeline li", has_text="enzyme,")).to_contain_text("taught in Enzymes")
    expect(page.locator(".timeline li", has_text="molecule,")).to_contain_text("only named")

    press_tab_until(page, "Show on the map")
    page.keyboard.press("Enter")
    expect(page.locator(".selected")).to_have_text("bio")
    initial_left = page.locator(".selected").evaluate("label => label.offsetLeft")
    page.locator(".map").press("ArrowLeft")
    page.wait_for_function(
        "x => document.querySelector('.selected').offsetLeft > x", arg=initial_left
    )
    page.go_back()
    expect(page.locator("h1")).to_have_text("bio")


def test_map_selects_a_node_by_search_and_by_click(open_report, science):
    page = open_report(science)
    page.get_by_role("link", name="Map").click()
    page.get_by_role("combobox", name="Search").fill("osm")
    page.get_by_role("option", name="Lecture in bio").click()
    expect(page.locator(".selected")).to_have_text("Osmosis")
    marker = page.locator(".point").first.bounding_box()
    page.mouse.click(
        marker["x"] + marker["width"] / 2, marker["y"] + marker["height"] / 2, delay=50
    )
    expect(page.locator("aside h2")).to_have_text("combustion")


def test_content_security_policy_forbids_requests_and_other_scripts(open_report, science):
    page = open_report(science)
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
    assert rules["default-src"] == "'none'"
    assert all(source.startswith("'sha256-") for source in rules["script-src"].split())
    assert "Permission is hereby granted" in page.locator("footer").text_content()


@pytest.mark.parametrize("name", CATALOGUES)
def test_page_fits_a_phone_and_escapes_text_in_every_view(open_report, tmp_path, name):
    path = write_report(
        *write_graph_and_table(tmp_path, CATALOGUES[name]), tmp_path / "report.html"
    ).path
    page = open_report(path, width=360)
    views = {"#map": "Map", "#concept": "Concepts", "#course": "Courses", "#findings": "Findings"}
    for node in (node for node in read_page_data(path)["nodes"].values() if "position" in node):
        url_hash = page.evaluate("id => encodeURIComponent(id)", node["id"])
        views[f"#{node['type']}/{url_hash}"] = node["name"]
    assert (MARKUP in views.values()) == (name == "markup in titles")
    for url_hash, title in views.items():
        page.evaluate("hash => { location.hash = hash }", url_hash)
        expect(page.locator("h1")).to_have_text(title)
        expect(page.locator(".plot:not([data-drawn])")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, url_hash
        assert page.locator("img, main b:not(.share b)").count() == 0
        assert not {"undefined", "null", "NaN"} & set(page.locator("main").inner_text().split())
