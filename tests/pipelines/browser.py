"""Chromium, and pages that record their errors, for the browser tests."""

import os
import shutil

import pytest

sync_api = pytest.importorskip("playwright.sync_api", reason="pip install playwright")
expect = sync_api.expect


@pytest.fixture(scope="module")
def browser():
    names = filter(None, [os.environ.get("KG_CHROMIUM"), "chromium", "chromium-browser"])
    executable = next(filter(None, map(shutil.which, names)), None)
    if not executable:
        pytest.skip("install Chromium, or name it in KG_CHROMIUM")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def open_page(context, path, errors, width=1200, height=800):
    """Open the file `path`, and append each console error, dialog or request to `errors`."""
    page = context.new_page()
    page.set_default_timeout(20_000)
    page.set_viewport_size({"width": width, "height": height})
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.split("#")[0] != path.as_uri() and errors.append(r.url))
    page.goto(path.as_uri())
    return page
