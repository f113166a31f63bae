import os

import pytest

from . import chromium
from .player import DESKTOP, Player, resize


@pytest.fixture(scope="session")
def browser():
    if not (chromium.BROWSER and chromium.DRIVER):
        assert not os.environ.get("CI"), "CI must have chromium and chromedriver"
        pytest.skip("needs chromium and chromedriver on PATH")
    with chromium.start() as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Open a saved stepper, or a page of HTML, and return the players on it."""

    def show(content, screen=DESKTOP):
        path = tmp_path / f"page{len(list(tmp_path.iterdir()))}.html"
        if isinstance(content, str):
            head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            path.write_text(f"<!DOCTYPE html>{head}{content}", "utf-8")
        else:
            content.save(path)
        resize(browser, screen)
        browser.get(path.as_uri())
        return list(map(Player, browser.find_elements("css selector", ".ag-stepper")))

    browser.get_log("browser")
    yield show
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
