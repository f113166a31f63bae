"""The stepper inside a real JupyterLab, whose styles and shortcuts it has to live with."""

from selenium.webdriver import Keys

from .jupyter import running_notebook
from .player import DESKTOP, Player, resize

CELLS = [
    "import autograd_core as ag\nfrom tests.viz.graphs import network, unrolled",
    "ag.step_through(network()[0])",
    "ag.step_through(unrolled(40))",
]


def test_two_players_in_a_notebook(browser, tmp_path):
    resize(browser, (DESKTOP[0], 1800))
    with running_notebook(browser, tmp_path, CELLS):
        page = Player(browser.find_element("css selector", "body"))
        page.wait_until(lambda page: len(page.every(".ag-live")) == 2)
        first, second = map(Player, page.every(".ag-live"))
        cells = len(page.every(".jp-Cell"))

        first.one(".ag-next").click()
        first.press(Keys.PAGE_DOWN, Keys.RIGHT, Keys.SPACE)
        assert first.one(".ag-play").get_attribute("aria-pressed") == "true"
        first.press(Keys.END, Keys.LEFT)
        assert first.position == first.count - 1 and second.position == 1
        # JupyterLab has shortcuts for the letters b and a, and for Enter.
        first.find("2.bias")
        assert first.line.startswith("∂L/∂2.bias +=") and len(page.every(".jp-Cell")) == cells
        first.one(".ag-into").click()
        first.every(".ag-map b")[0].click()
        assert first.one(".ag-readout.ag-picked").text.startswith("[0, 0] = ")
        assert first.problems_on_the_way(20, toggling=4) == []

        second.find("h40")
        assert second.one(".ag-loop > b").text == "step 40 of 40"
        assert second.problems_on_the_way(10) == []
        second.one(".ag-full").click()
        second.wait_until(lambda player: player.element.rect["width"] == DESKTOP[0])
        assert second.is_on_screen(".ag-bar button")
        second.one(".ag-full").click()
        second.wait_until(lambda player: player.element.rect["width"] < DESKTOP[0])
