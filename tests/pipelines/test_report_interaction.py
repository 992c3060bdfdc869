"""History, the map, search and labels in Chromium. The tests share a desktop and a phone page."""

from itertools import pairwise

import pytest

from pipelines.report.writer import write_report
from tests.pipelines.browser import browser as browser
from tests.pipelines.browser import expect, open_page
from tests.pipelines.reports import SCIENCE, load_graph_with_moments, write_graph_and_table

MODULE_COUNT = 30
PHOTON_LECTURES = [
    ("p1", "physics", "", "Lasers", "A laser emits one photon after another. Lasers cut steel."),
    ("p2", "physics", "", "Light and metals", "A photon hits. Each photon is absorbed. " * 2),
    ("p3", "physics", "", "Safety", "Never look into the beam."),
    ("p4", "physics", "", "Photons", "The photon has momentum. " * 9),
]
CATALOGUE = {
    "concepts": [
        ("name", "description", "aliases"),
        *((*row, "") for row in SCIENCE["concepts"][1:]),
        ("Newton’s method", "", ""),
        ("matrix", "", ""),
        ("photon", "", "light quantum"),
        ("laser", "", ""),
        ("half-lives", "", ""),
    ],
    "lectures": [
        ("id", "course", "module", "title", "text"),
        *((id_, course, "", title, text) for id_, course, title, text in SCIENCE["lectures"][1:]),
        *PHOTON_LECTURES,
        *(
            (f"m{i}", "math", f"Unit {i + 1}", "Introduction", f"Use matrix {i}, Newton’s method.")
            for i in range(MODULE_COUNT)
        ),
        ("q1", "math", "Exams", "Quiz", "First."),
        ("q2", "math", "Exams", "Quiz", "Second."),
    ],
    "prerequisites": [*SCIENCE["prerequisites"], ("photon", "laser")],
}
# The distance in pixels from each label's anchor to the nearest drawn marker, at most.
MAX_LABEL_OFFSET = """() => {
  const getCenter = (element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return [x + width / 2, y + height / 2];
  };
  const markers = [...document.querySelectorAll(".map .point")].map(getCenter);
  const offsets = [...document.querySelectorAll(".labels span")].map(getCenter).map(([x, y]) =>
    Math.min(...markers.map(([a, b]) => Math.hypot(a - x, b - y))));
  return offsets.length ? Math.max(...offsets) : Infinity;
}"""
LABEL_POSITIONS = """labels => labels.map((label) => {
  const [point, text] = [label, label.firstChild].map((e) => e.getBoundingClientRect());
  return { name: label.textContent, point: [point.x, point.y], text: [text.x + 3, text.y + 8] };
})"""


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("catalogue")
    graph, table = write_graph_and_table(directory, CATALOGUE)
    return write_report(load_graph_with_moments(graph), table, directory / "report.html").path


@pytest.fixture(scope="module")
def page(browser, report_path):
    errors = []
    yield open_page(browser.new_context(offline=True), report_path, errors)
    assert errors == []


@pytest.fixture(scope="module")
def phone(browser, report_path):
    context, errors = browser.new_context(offline=True, has_touch=True, is_mobile=True), []
    yield open_page(context, report_path, errors, width=360, height=640)
    assert errors == []


def open_view(page, url_hash):
    page.evaluate(
        """hash => new Promise((resolve) => {
          history.replaceState(null, "", "#previous");
          addEventListener("hashchange", resolve, { once: true });
          location.hash = hash;
        }).then(() => {})""",
        url_hash,
    )
    expect(page.locator(".plot:not([data-drawn])")).to_have_count(0, timeout=20_000)


def get_viewport(page):
    view = page.evaluate("location.hash").partition("view=")[2]  # `page.url` updates later
    return [float(number) for number in view.split(",")]


def get_labels(page):
    return page.locator(".labels span").evaluate_all(LABEL_POSITIONS)


def test_map_keeps_its_course_and_zoom_in_address_back_and_search(page):
    open_view(page, "#map")
    page.get_by_label("Highlight a course").select_option("bio")
    page.get_by_label("Zoom in").click()
    url_hash, labels = page.evaluate("location.hash"), get_labels(page)
    assert get_viewport(page) == pytest.approx([0.5, 0.48, 0.57 * 0.6])

    page.get_by_role("link", name="Concepts").click()
    expect(page.locator("h1")).to_have_text("Concepts")
    for restore in (page.go_back, lambda: open_view(page, url_hash)):
        restore()
        expect(page.locator("option:checked")).to_have_text("bio")
        expect(page.locator(".labels span")).to_have_count(len(labels))
        assert get_labels(page) == labels

    page.locator("#search").fill("glycolysis")
    page.keyboard.press("Enter")
    expect(page.locator(".selected")).to_have_text("glycolysis")
    expect(page.locator(".selected bdi")).to_be_in_viewport()
    expect(page.locator("option:checked")).to_have_text("bio")
    assert get_viewport(page)[2] == pytest.approx(0.57 * 0.6)


def test_back_restores_the_filter_open_tables_and_scroll_position(page):
    open_view(page, "#findings")
    page.get_by_label("Course", exact=True).select_option("bio")
    page.locator(".overlaps summary").click()
    link = page.get_by_role("link", name="Flames")
    link.scroll_into_view_if_needed()
    scroll_position = page.evaluate("scrollY")
    link.click()
    expect(page.locator("h1")).to_have_text("Flames")
    assert page.evaluate("scrollY") == 0 < scroll_position
    page.go_back()
    expect(link).to_be_visible()
    expect(page.locator("option:checked")).to_have_text("bio")
    expect(page.locator(".card.early")).not_to_contain_text("photon")
    assert page.evaluate("scrollY") == scroll_position


@pytest.mark.parametrize(
    "url_hash", ["#concept/gone", "#map/lecture/%zz", "#constructor", "#findings?course=gone"]
)
def test_unknown_address_shows_a_message(page, url_hash):
    open_view(page, url_hash)
    expect(page.locator(".heading")).to_contain_text(f"This report has nothing at {url_hash}.")


@pytest.mark.parametrize("target", ["point", "text"])
def test_click_on_a_labelled_point_or_its_label_selects_it(page, target):
    open_view(page, "#map?course=bio")
    labels = get_labels(page)
    assert len(labels) >= 4
    for label in labels:
        page.mouse.click(*label[target])
        expect(page.locator("aside h2")).to_have_text(label["name"])
        page.locator(".map").press("Escape")


def test_click_does_not_select_a_dimmed_point(page):
    open_view(page, "#map/lecture/m0?course=bio")
    point = get_labels(page)[0]["point"]
    page.locator(".map").press("Escape")
    page.mouse.click(*point)
    expect(page.locator("aside h2")).not_to_contain_text("Introduction")


def test_keyboard_selects_points(page):
    x, y = page.evaluate("getNodeById('concept', 'osmosis').position")
    open_view(page, f"#map?course=bio&view={x},{y},0.9")
    titles = []
    for key in ("Enter", "n", "p", "Escape"):
        page.locator(".map").press(key)
        titles.append(page.locator("aside h2").text_content())
    assert titles[0] == titles[2] == "osmosis" != titles[1]
    assert titles[3] == "Regions"


def test_labels_stay_on_their_points_after_a_resize_and_a_drag(page):
    open_view(page, "#map")
    for height in (1000, 800):
        page.set_viewport_size({"width": 1200, "height": height})
        page.wait_for_function(
            "h => document.querySelector('.map svg').clientHeight == h", arg=height - 202
        )
        page.wait_for_function(f"() => ({MAX_LABEL_OFFSET})() < 1.5")
    page.mouse.move(300, 400)
    page.mouse.down()
    page.mouse.move(360, 430)
    page.mouse.up()
    assert get_viewport(page)[0] < 0.5
    assert page.evaluate(MAX_LABEL_OFFSET) < 1.5


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Newton's method", "Newton’s methodConcept"),
        ("newtons methods", "Newton’s methodConcept"),
        ("lasers", "LasersLecture in physics"),
        ("matrices", "matrixConcept"),
        ("half life", "half-livesConcept"),
        ("light quanta", "photonConcept, also called “light quantum”"),
        ("introduction unit 12", "Introduction (Unit 12)Lecture in math"),
        ("?", "Nothing matches."),
    ],
)
def test_search_folds_punctuation_and_plurals_and_reads_aliases(page, query, expected):
    page.locator("#search").fill(query)
    expect(page.locator("#results li").first).to_have_text(expected)
    page.locator("#search").fill("")


def test_lectures_with_one_title_are_qualified_by_module_or_number(page):
    open_view(page, "#course/math")
    titles = page.locator(".outline li > a").all_text_contents()
    assert titles[-3:] == ["Introduction (Unit 30)", "Quiz (lecture 31)", "Quiz (lecture 32)"]
    assert len(set(titles)) == len(titles)


def test_path_labels_scores_and_links_to_moments(page):
    open_view(page, "#concept/osmosis")
    step = page.locator(".path li", has=page.get_by_role("link", name="molecule", exact=True))
    expect(step.locator(".figure")).to_have_text("score 1.00")
    link = step.get_by_role("link", name="Watch from 1:05")
    expect(link).to_have_attribute("href", "https://video.example/c1#t=65")
    external_step = page.locator(".path li", has_text="From the ontology").first
    expect(external_step.locator(".external")).not_to_have_text("From the ontology")
    expect(external_step.locator("a[href^='#concept']")).to_have_count(0)


def test_moment_links_require_an_http_address(page):
    render = "url => renderMomentLink({ start: 3725, url }).outerHTML"
    assert page.evaluate(render, "javascript:alert(1)") == '<span class="moment">at 1:02:05</span>'


def test_lecture_of_a_finding_shows_the_quoted_passage(page):
    open_view(page, "#findings?course=bio")
    page.locator(".gaps cite").get_by_role("link", name="Osmosis").first.click()
    expect(page.locator("mark")).to_have_text("By osmosis, a molecule of water crosses.")
    expect(page.locator(".passage")).to_contain_text("crosses. Osmosis swells cells.")
    expect(page.locator(".passage a")).to_have_attribute("href", "https://video.example/b2#t=65")


def test_taught_in_names_the_lecture_that_introduces_the_concept(page):
    open_view(page, "#course/physics")
    expect(page.locator(".early .remedy")).to_contain_text("1 lecture later, in Light and metals")
    expect(page.locator(".timeline li", has_text="photon,")).to_contain_text("in Light and metals")


def test_tap_shows_the_point_and_its_panel_on_a_phone(phone):
    open_view(phone, "#map")
    label = min(get_labels(phone), key=lambda label: label["point"][1])
    phone.touchscreen.tap(*label["point"])
    expect(phone.locator("aside h2")).to_have_text(label["name"])
    for selector in (".selected bdi", "aside h2", "aside .button"):
        expect(phone.locator(selector)).to_be_in_viewport(ratio=0.9)


def test_pinch_zooms_the_map_and_not_the_page(phone):
    open_view(phone, "#map")
    session, y = phone.context.new_cdp_session(phone), phone.locator(".map").bounding_box()["y"]
    for event, offsets in [("Start", (-40, 40)), ("Move", (-80, 80)), ("End", ())]:
        points = [{"x": 180 + dx, "y": y + 100, "id": i} for i, dx in enumerate(offsets)]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{event}", "touchPoints": points})
    phone.wait_for_url("**view=*")
    assert get_viewport(phone)[2] == pytest.approx(0.57 / 2, rel=0.01)
    assert phone.evaluate("visualViewport.scale") == 1


def test_timeline_numbers_its_modules_on_a_phone(phone):
    open_view(phone, "#course/math")
    numbers = phone.locator(".bands span:visible")
    expect(numbers).not_to_have_count(MODULE_COUNT + 1)
    boxes = numbers.evaluate_all(
        "spans => spans.map((span) => span.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) >= 8
    assert numbers.first.inner_text() == "1"
    assert all(a["width"] > 0 and a["right"] < b["left"] for a, b in pairwise(boxes))
