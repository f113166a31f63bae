"""The stepper, clicked through in real Chromium."""

import os
import re

import numpy as np
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

import autograd_core as ag

from . import chromium
from .graphs import ODD_NAMES, fan_out, leaf, network, oddly_named, recurrent

CARDS = """return [...arguments[0].querySelectorAll('.node')].map(
    (node) => [...node.querySelectorAll('text')].map((text) => text.textContent))"""
# Text that leaves its box, and boxes that overlap.
COLLISIONS = """
const nodes = [...document.querySelectorAll('.node')];
const box = (node) => node.firstElementChild.getBoundingClientRect();
const inside = (a, b) => a.left >= b.left && a.right <= b.right;
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
return nodes.filter((node) =>
    [...node.querySelectorAll('text')].some((t) => !inside(t.getBoundingClientRect(), box(node)))
    || nodes.some((other) => other !== node && meet(box(node), box(other)))
).map((node) => node.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium.BROWSER and chromium.DRIVER):
        assert not os.environ.get("CI"), "CI must have chromium and chromedriver"
        pytest.skip("needs chromium and chromedriver on PATH")
    with chromium.start() as driver:
        yield driver


@pytest.fixture
def show(browser, tmp_path):
    """Open a saved stepper, or a page of HTML, and return the players on it."""

    def show(content):
        path = tmp_path / "page.html"
        if isinstance(content, str):
            path.write_text(f'<!DOCTYPE html><meta charset="utf-8">{content}', "utf-8")
        else:
            content.save(path)
        browser.get(path.as_uri())
        return every(browser, ".ag-stepper")

    yield show
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def every(parent, selector):
    return parent.find_elements("css selector", selector)


def one(parent, selector):
    (element,) = every(parent, selector)
    return element


def position(player):
    return int(one(player, ".ag-counter").text.split()[0])


def gradients(player):
    return {card[0]: card[-1] for card in player.parent.execute_script(CARDS, player)}


def test_clicking_through_shows_the_figures_of_backward(show):
    loss, leaves = fan_out()
    stepper = ag.step_through(loss)
    (player,) = show(stepper)
    assert gradients(player)["x"] == ""
    added = {"x": 0.0, "y": 0.0}
    for step in stepper.steps:
        line = every(player, ".ag-words div")[0].text
        assert line.split() == str(step).split()
        if step.phase == "backward":
            assert len(every(player, ".edge.ag-lit")) == 1
            arriving, slope, part = (float(x.strip("()")) for x in line.split()[-5::2])
            assert arriving * slope == pytest.approx(part, rel=0.01)
            added[step.name] = added.get(step.name, 0) + part
        one(player, ".ag-next").click()
    loss.backward()
    for x in leaves:
        assert added[x.name] == pytest.approx(x.grad.item(), abs=2e-3)
        assert float(gradients(player)[x.name]) == pytest.approx(x.grad.item(), abs=5e-4)
    one(player, ".ag-first").click()
    assert gradients(player)["x"] == ""


def test_a_small_tensor_is_a_heat_map_of_its_gradient(show):
    w = leaf([[1.0, -2.0, 0.5], [0.0, 1.5, 1.0]], "W")
    loss = np.sin(w @ np.array([1.0, 2.0, 3.0])).sum()
    (player,) = show(ag.step_through(loss))
    one(player, ".ag-last").click()
    loss.backward()
    cells = every(every(player, ".ag-map")[-1], "b")
    shown = [float(cell.text) for cell in cells]
    np.testing.assert_allclose(shown, w.grad.numpy().ravel(), rtol=5e-3)
    assert len({cell.value_of_css_property("background-image") for cell in cells}) == 6


def test_a_long_formula_breaks_before_its_right_hand_side(show, browser):
    loss = ag.sigmoid(leaf([1.0, 2.0], "net_k")).named("o").sum()
    page = ag.step_through(loss)._repr_html_()
    (player,) = show(f'<div style="width: 340px">{page}</div>')
    player.send_keys(Keys.END)
    line = one(player, ".ag-words div")
    assert line.text.endswith("o · (1 − o)")
    assert one(line, "i").rect["y"] > line.rect["y"] + line.rect["height"] / 3


def test_keys_slider_and_autoplay_move_one_player_only(show):
    page = ag.step_through(fan_out()[0])._repr_html_()
    first, second = show(page + page)
    second.send_keys(Keys.RIGHT, Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
    assert position(second) == 3
    one(second, ".ag-back").click()
    assert position(second) == 2
    one(second, ".ag-slider").click()  # in the middle of 19 steps
    assert position(second) == 10
    one(second, ".ag-slider").send_keys(Keys.END, Keys.RIGHT, Keys.LEFT)
    assert position(second) == 18

    play = one(second, ".ag-play")
    play.click()
    assert play.get_attribute("aria-pressed") == "true"
    WebDriverWait(second, 30).until(lambda player: position(player) == 19)
    assert play.get_attribute("aria-pressed") == "false"
    assert position(first) == 1
    assert gradients(first)["x"] == ""


def test_odd_names_stay_text(show, browser):
    stepper = ag.step_through(oddly_named())
    for content in (stepper, stepper._repr_html_()):
        (player,) = show(content)
        assert set(ODD_NAMES) <= set(gradients(player))
        assert len(every(browser, "script")) == 1
        player.send_keys(Keys.END)
        for name in ODD_NAMES:
            assert f"cos({name})" in one(player, ".ag-words").text
            player.send_keys(Keys.LEFT)


@pytest.mark.parametrize("stripped", ["script", "script|style"])
def test_without_scripts_a_picture_and_the_list_remain(show, stripped):
    stepper = ag.step_through(fan_out()[0])
    (player,) = show(re.sub(rf"<({stripped})>.*?</\1>", "", stepper._repr_html_()))
    assert one(player, "img").get_property("naturalWidth") > 500
    assert every(player, "button") == []
    one(player, "summary").click()
    assert len([item for item in every(player, "li") if item.text]) == len(stepper.steps)


def test_an_infinite_gradient_stands_out_only_once_it_has_arrived(show):
    (player,) = show(ag.step_through(np.sqrt(leaf(0.0)) + leaf(1.0)))

    def fills():
        return [one(player, f".b{box} > path").get_attribute("fill") for box in (0, 2)]

    assert len(set(fills())) == 1
    player.send_keys(Keys.END)
    assert len(set(fills())) == 2


def test_a_folded_graph_plays_to_its_end(show):
    y = leaf(0.5, "x")
    for _ in range(500):
        y = y * 1.01
    (player,) = show(ag.step_through(y))
    player.send_keys(*[Keys.RIGHT] * 30)
    assert float(gradients(player)["x"]) == pytest.approx(1.01**500, abs=0.005)


@pytest.mark.parametrize("has_dot", [True, False])
def test_nothing_overlaps_with_either_graphviz(show, browser, monkeypatch, tmp_path, has_dot):
    if not has_dot:
        monkeypatch.setenv("PATH", str(tmp_path))
    results = fan_out()[0], network()[0], oddly_named()
    for player in show("".join(ag.step_through(result)._repr_html_() for result in results)):
        player.send_keys(Keys.END)
        assert len(every(player, ".edge.ag-lit")) == 1
    assert browser.execute_script(COLLISIONS) == []


def test_a_loop_lights_up_as_a_whole(show, browser):
    stepper = ag.step_through(recurrent()[0])
    (player,) = show(stepper)
    player.send_keys(*[Keys.RIGHT] * [step.name for step in stepper.steps].index("scan"))
    assert len(every(player, ".node.ag-lit")) == 5
    player.send_keys(Keys.END)
    assert browser.execute_script(COLLISIONS) == []  # an empty text has no place, so all are filled
    assert every(player, ".node.ag-waiting") == []
