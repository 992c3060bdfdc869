"""The served report in Chromium. Each test also fails on a script error or an injected dialog."""

import socket
from contextlib import contextmanager
from threading import Thread

import pytest

from tests.pipelines.browser import browser, expect  # noqa: F401
from tests.pipelines.reviews import (
    MARKUP,
    TOKEN,
    create_review_app,
    read_lines,
    write_review_files,
)

uvicorn = pytest.importorskip("uvicorn")
WRITES = "**/v1/review/corrections/*"


@contextmanager
def serve_app(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_review_files(tmp_path_factory.mktemp("review"))


@pytest.fixture(scope="module")
def url(files):
    with serve_app(create_review_app(files, files[0].with_name("corrections.csv"))) as url:
        yield url


@pytest.fixture
def path(files):
    path = files[0].with_name("corrections.csv")
    path.unlink(missing_ok=True)
    return path


@pytest.fixture
def open_page(browser):  # noqa: F811
    """Each page has its own storage, so it is another reviewer."""
    pages, errors = [], []

    def open_url(url, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        return page

    expect.set_options(timeout=20_000)
    yield open_url
    for page in pages:
        page.close()
    assert errors == []


def find_item(page, question):
    return page.locator(".review-item", has=page.get_by_role("heading", name=question, exact=True))


def wait_until_idle(page, status):
    expect(page.get_by_role("status")).to_contain_text(status)
    expect(page.locator(".review-queue")).not_to_have_attribute("aria-busy", "true")


def move_to_item(page, question):
    for key in "k" * 20 + "j" * 20:
        if page.evaluate("document.activeElement.querySelector('h2').textContent") == question:
            return
        page.keyboard.press(key)
    pytest.fail(f"The keys j and k never reach {question!r}")


def test_review_by_keyboard(open_page, url, path):
    page = open_page(f"{url}#token={TOKEN}")
    expect(page.locator(".review-item").first).to_be_focused()
    assert page.url == f"{url}#review"
    question = "Is cell membrane a prerequisite of osmosis?"
    move_to_item(page, question)
    page.keyboard.press("r")
    wait_until_idle(page, "Saved: cell membrane is not a prerequisite of osmosis")
    assert read_lines(path) == ["reject,cell membrane,osmosis"]
    expect(find_item(page, question)).to_have_count(0)

    page.reload()
    expect(page.locator(".review-item").first).to_be_focused()
    expect(find_item(page, question)).to_have_count(0)
    page.keyboard.press("u")
    wait_until_idle(page, "Undone")
    expect(find_item(page, question)).to_be_focused()
    page.keyboard.press("a")
    wait_until_idle(page, "Saved")

    move_to_item(page, "Is stuff a concept?")
    page.keyboard.type("mosmo\n")
    wait_until_idle(page, "Saved: Merge stuff into osmosis")
    move_to_item(page, "Is osmosis a concept?")
    page.keyboard.type(f"n={MARKUP}\n")
    wait_until_idle(page, f"Saved: Rename osmosis to ={MARKUP}")
    page.keyboard.type("cwater\n")
    wait_until_idle(page, "Saved: water is a concept")
    assert read_lines(path) == [
        "accept,cell membrane,osmosis",
        "merge,stuff,osmosis",
        f"rename,osmosis,'={MARKUP}",
        "add,water,",
    ]
    expect(page.locator(".review-rows")).to_contain_text(f"Rename osmosis to ={MARKUP}")
    expect(find_item(page, f"Is {MARKUP} a concept?")).to_be_attached()
    expect(page.locator("img")).to_have_count(0)


def test_phone_and_second_reviewer(open_page, url, path):
    laptop = open_page(f"{url}#token={TOKEN}")
    expect(find_item(laptop, "Is stuff a concept?")).to_be_attached()
    options = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
    phone = open_page(f"{url}#review", **options)
    button = find_item(phone, "Is stuff a concept?").get_by_role("button", name="Remove")
    assert button.bounding_box()["height"] >= 44
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    button.tap()
    phone.get_by_label("Token", exact=True).fill(TOKEN)
    assert read_lines(path) == []
    phone.get_by_role("button", name="Save").tap()
    wait_until_idle(phone, "Saved: Remove stuff")

    expect(find_item(laptop, "Is stuff a concept?")).to_have_attribute("aria-disabled", "true")
    expect(laptop.locator(".review-rows")).to_contain_text("Remove stuff")
    laptop.keyboard.press("u")
    expect(laptop.get_by_role("status")).to_have_text("You have nothing to undo.")
    assert read_lines(path) == ["remove,stuff,"]
    phone.get_by_role("status").get_by_role("button", name="Undo").tap()
    expect(find_item(phone, "Is stuff a concept?")).to_be_attached()
    assert read_lines(path) == []


def test_failure_shows_and_lost_response_adds_no_second_row(open_page, url, path):
    page = open_page(f"{url}#token={TOKEN}")
    item = find_item(page, "Is stuff a concept?")
    page.route(WRITES, lambda route: route.fulfill(status=503, json={"detail": "Disk full."}))
    item.get_by_role("button", name="Remove").click()
    expect(page.get_by_role("alert")).to_contain_text("Not saved: Remove stuff. Disk full.")
    expect(item).to_be_attached()
    assert read_lines(path) == []

    page.unroute(WRITES)
    page.route(WRITES, lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("t")
    wait_until_idle(page, "Saved: Remove stuff")
    expect(page.get_by_role("alert")).to_be_empty()
    assert read_lines(path) == ["remove,stuff,"]

    path.write_text("action,subject,object\nreject,cell membrane,osmosis\n")
    page.evaluate("navigateTo('#concept/osmosis')")
    page.locator("li", has_text="cell membrane").get_by_role("button", name="Accept").first.click()
    page.get_by_role("alert").get_by_role("button", name="Overrule").click()
    expect(page.get_by_role("status")).to_contain_text("Saved: cell membrane is a prerequisite")
    assert read_lines(path)[1:] == ["accept,cell membrane,osmosis"]


def test_token_page_passage_search_and_lecture_rename(open_page, files, path):
    with serve_app(create_review_app(files, path, allowed_hosts=("kg.example.org",))) as url:
        page = open_page(url)
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("status")).to_have_text("This is not the server's token.")
        page.keyboard.type(f"{TOKEN}\n")
        page.get_by_role("combobox").first.fill("water crosses")
        page.get_by_role("option", name="water crosses the cell membrane").click()
        expect(page.locator("h1")).to_have_text("Osmosis")
        expect(page.locator("blockquote")).to_contain_text("By osmosis, water crosses")
        page.get_by_role("button", name="Rename").click()
        page.keyboard.type("Water in cells\n")
        expect(page.get_by_role("status")).to_contain_text("Saved")
        assert read_lines(path) == ["rename,lecture:b3,Water in cells"]
