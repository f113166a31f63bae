"""The stepper, clicked through in real Chromium."""

import re

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

import autograd_core as ag
import nn
import optim

from .graphs import ODD_NAMES, fan_out, leaf, network, oddly_named, recurrent, unrolled
from .player import DESKTOP, OLD_PROJECTOR, PHONE, PROJECTOR, Player
from .test_loops import PROGRAMS


def transformer():
    ag.seed(0)
    layers = [nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True) for _ in range(4)]
    return nn.Sequential(*layers)(ag.random.normal(size=(2, 5, 8)).named("X")).var()


def long_chain():
    y, w = leaf(0.5, "x"), leaf(1.1, "w")
    for number, choice in enumerate(np.random.default_rng(0).integers(0, 4, 300)):
        y = [np.sin, np.arctan, np.tanh, w.__mul__][choice](y)
        y = y.named("middle") if number == 150 else y
    return y


def training():
    model, rows = network()[1], np.random.default_rng(0).normal(size=(5, 3))
    optimizer = optim.SGD(model.parameters(), 0.1, 0.9)
    return nn.step_through(model, nn.cross_entropy, optimizer, (rows, np.arange(5) % 2))


# Steps


def test_clicking_through_shows_the_figures_of_backward(show):
    loss, leaves = fan_out()
    stepper = ag.step_through(loss)
    (player,) = show(stepper)
    assert player.gradients["x"] == "" and player.every(".ag-value")[-1].text == ""
    added = {"x": 0.0, "y": 0.0}
    for step in stepper.steps:
        assert player.line == str(step)
        if step.phase == "backward":
            assert len(player.every(".ag-edge.ag-lit")) == 1
            arriving, slope, part = (float(x.strip("()")) for x in player.line.split()[-5::2])
            assert arriving * slope == pytest.approx(part, rel=0.01)
            added[step.name] = added.get(step.name, 0) + part
        player.one(".ag-next").click()
    loss.backward()
    for x in leaves:
        assert added[x.name] == pytest.approx(x.grad.item(), abs=2e-3)
        assert float(player.gradients[x.name]) == pytest.approx(x.grad.item(), abs=5e-4)
    player.one(".ag-first").click()
    assert player.gradients["x"] == ""


def test_a_long_formula_breaks_before_its_right_hand_side(show):
    loss = ag.sigmoid(leaf([1.0, 2.0], "net_k")).named("o").sum()
    (player,) = show(f'<div style="width: 280px">{ag.step_through(loss)._repr_html_()}</div>')
    player.element.send_keys(Keys.END)
    line = player.one(".ag-words > div")
    assert line.text.endswith("o · (1 − o)")
    assert player.one(".ag-words i").rect["y"] > line.rect["y"] + line.rect["height"] / 3


def test_keys_slider_and_autoplay_move_one_player_only(show):
    page = ag.step_through(fan_out()[0])._repr_html_()
    first, second = show(page + page)
    second.element.send_keys(Keys.RIGHT, Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
    assert second.position == 3
    second.one(".ag-back").click()
    assert second.position == 2
    second.one(".ag-slider").click()  # in the middle of 19 steps
    assert second.position == 10
    second.press(Keys.END, Keys.RIGHT, Keys.LEFT)
    assert second.position == 18

    play = second.one(".ag-play")
    play.click()
    assert play.get_attribute("aria-pressed") == "true"
    second.wait_until(lambda player: player.position == 19)
    assert play.get_attribute("aria-pressed") == "false"
    assert first.position == 1 and first.gradients["x"] == ""


def test_odd_names_stay_text(show, browser):
    with ag.cluster("<img src=x>"):
        stepper = ag.step_through(oddly_named())
    for content in (stepper, stepper._repr_html_()):
        (player,) = show(content)
        assert {*ODD_NAMES, "<img src=x>"} <= set(player.titles)
        player.element.send_keys(Keys.END)
        for name in ODD_NAMES:
            assert f"cos({name})" in player.line
            player.press(Keys.LEFT)
        player.find("<script>")
        assert player.line.startswith("∂L/∂<script> +=")
        assert len(browser.find_elements("css selector", "script, img")) == 1


@pytest.mark.parametrize("stripped", ["script", "script|style"])
def test_without_scripts_a_picture_and_the_list_remain(show, stripped):
    stepper = ag.step_through(fan_out()[0])
    (player,) = show(re.sub(rf"<({stripped})>.*?</\1>", "", stepper._repr_html_()))
    assert player.one("img").get_property("naturalWidth") > 500
    assert player.every("button") == []
    player.one("summary").click()
    assert len([item for item in player.every("li") if item.text]) == len(stepper.steps)


def test_it_draws_without_graphviz(show, monkeypatch):
    monkeypatch.setattr("autograd_core._viz.layout.is_available", lambda: False)
    (player,) = show(ag.step_through(fan_out()[0]))
    assert "h = tanh(v₁)" in player.titles and "pip install" not in player.element.text


def test_an_infinite_gradient_stands_out_only_once_it_has_arrived(show):
    (player,) = show(ag.step_through(np.sqrt(leaf(0.0, "x")) + leaf(1.0)))
    assert player.every(".ag-fault") == []
    player.press(Keys.END)
    assert player.one(".ag-card.ag-fault").text.startswith("x")


# Finding one's way


def test_a_click_on_a_box_goes_to_its_step_in_either_pass(show):
    (player,) = show(ag.step_through(fan_out()[0]))
    player.card("v₃").click()
    assert player.line.startswith("v₃ = exp(h)")
    player.card("v₃").click()
    assert player.line.startswith("∂L/∂v₃ +=")
    player.card("y").click()
    assert player.line.startswith("∂L/∂y +=")


def test_a_step_is_picked_from_the_list_and_a_hidden_name_is_found(show):
    stepper = ag.step_through(long_chain())
    (player,) = show(stepper)
    player.one(".ag-find").click()
    entries = player.every(".ag-list button")
    assert len(entries) == player.count
    entries[2].click()
    assert player.position == 3 and not any(x.startswith("middle") for x in player.titles)
    player.find("middle")
    assert player.line.startswith("middle = ") and player.is_on_screen(".ag-card.ag-lit")
    player.find("nothing like it")
    assert "Nothing has that name" in player.one(".ag-list").text


def test_modules_and_operations_open_and_close_in_place(show):
    loss, model = network()
    (player,) = show(ag.step_through(loss), PROJECTOR)
    whole = player.count
    player.press("0")

    def toggle(words):
        player.one(f".ag-toggle[title='{words}']").click()

    toggle("Open cross_entropy")
    assert any("log_softmax(" in x for x in player.titles) and player.count > whole
    player.find("L")
    toggle("Close cross_entropy")
    assert player.count == whole
    toggle("Close Sequential")
    assert "2.weight" not in player.titles and player.count == 6
    player.press(Keys.END)
    assert player.line == "Back through Sequential"
    assert player.every(".ag-further")[-1].text.startswith("∂L/∂0.bias: norm ")
    player.one(".ag-into").click()
    assert player.count == whole and player.line.startswith("∂L/∂v₂ +=")
    player.press(Keys.END)
    loss.backward()
    norm = np.linalg.norm(model[0].weight.grad.numpy())
    assert float(player.gradients["0.weight"].split()[1]) == pytest.approx(norm, 5e-3)


def test_a_fold_opens_in_place_and_the_gradient_is_that_of_the_whole(show):
    stepper = ag.step_through(long_chain())
    (player,) = show(stepper)
    player.press(Keys.END)
    expected = next(x.gradient for x in reversed(stepper.steps) if x.name == "w")
    assert float(player.gradients["w"]) == pytest.approx(expected, 5e-3)
    boxes = len(player.titles)
    player.run("all('.ag-card.ag-is-fold .ag-toggle').at(-1).click()")
    assert len(player.titles) > boxes
    assert float(player.gradients["w"]) == pytest.approx(expected, 5e-3)


def test_zoom_pan_and_overview(show, browser):
    (player,) = show(ag.step_through(transformer()))
    picture, size = player.one(".ag-picture"), player.text_size

    def place():
        return player.run("return [box(all('.ag-card')[0]).left, box(all('.ag-card')[0]).top]")

    player.one(".ag-zoom-in").click()
    assert player.text_size == pytest.approx(1.3 * size, 0.02)
    ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(picture), 0, 300).perform()
    player.wait_until(lambda player: player.text_size < 1.2 * size)
    before = place()
    ActionChains(browser, 0).drag_and_drop_by_offset(picture, -40, -90).perform()
    assert np.subtract(place(), before) == pytest.approx([-40, -90], abs=1) and player.position == 1
    player.one(".ag-overview").click()
    assert place()[1] < before[1] - 1000
    player.one(".ag-fit").click()
    assert player.run("return all('.ag-card').every((x) => inside(box(x), box(arguments[0])))")
    assert not player.one(".ag-overview").is_displayed()


@pytest.mark.parametrize("kind", ["python", "scan"])
def test_a_loop_is_one_frame_with_a_slider_and_a_plot(show, browser, kind):
    def step(h, _):
        return (leaf(0.9, "w") * h + 1).named("h"), None

    result = unrolled(40) if kind == "python" else ag.scan(step, 1.0, length=40)[0]
    (player,) = show(ag.step_through(result))
    player.find("h1")
    slider = player.one(".ag-round")
    width = player.run("return box(arguments[1]).width", slider)
    drag = ActionChains(browser, 0).move_to_element_with_offset(slider, 8 - width / 2, 0)
    drag.click_and_hold().move_by_offset(width / 2, 0).move_by_offset(
        width / 2, 0
    ).release().perform()
    assert player.line.startswith("h⁽⁴⁰⁾ = ") and player.line.endswith(f"= {result.item():.2f}")
    slider.send_keys(Keys.LEFT, Keys.LEFT)
    assert player.one(".ag-loop > b").text == "step 38 of 40"
    assert player.one(".ag-size").text.endswith("h⁽³⁸⁾‖ = 0.81")
    assert player.one(".ag-curve").get_attribute("d").count("L") == 39
    assert sum(" = " in title and title[0] == "h" for title in player.titles) == 1


@pytest.mark.parametrize("shape", [(2, 3), (40, 50), (2, 4, 9, 9), (500, 700)])
def test_a_click_on_a_cell_gives_its_number(show, browser, shape):
    x = np.random.default_rng(0).normal(size=shape)
    (player,) = show(ag.step_through(leaf(x, "x").sum(), megabytes=0.3))
    assert bool(player.every(".ag-thinned")) == (x.size > 100_000)
    assert bool(player.every(".ag-histogram path")) == (x.size > 12)
    seen = set()
    for figure in (".ag-panel", ".ag-enlarged"):
        cells = player.one(f"{figure} :is(canvas, .ag-planes)")
        for share in (-0.4, 0.3):
            at = [round(share * cells.rect[side]) for side in ("width", "height")]
            ActionChains(browser, 0).move_to_element_with_offset(cells, *at).click().perform()
            index, number = player.one(f"{figure} .ag-readout").text.split(" = ")
            assert float(number) == pytest.approx(x[tuple(eval(index))], 5.1e-3)
            seen.add(index)
        if figure == ".ag-panel":
            player.one(".ag-enlarge").click()
    assert len(seen) >= 2


def test_training_plays_each_update(show):
    stepper = training()
    (player,) = show(stepper)
    assert player.count == len(stepper.steps)
    player.press(Keys.END)
    assert player.one(".ag-phase").text == "UPDATE 3 OF 3"
    assert player.line == "2.bias ← 2.bias − 0.1 · velocity"
    assert player.one(".ag-further").text == "velocity ← 0.9 · velocity + g"
    assert re.match(r"2.bias.*updated", player.one(".ag-card.ag-lit").text, re.DOTALL)


STEPPERS = {
    "expression": lambda: ag.step_through(fan_out()[0]),
    "odd names": lambda: ag.step_through(oddly_named(), direction="TB"),
    "across": lambda: ag.step_through(network()[0], direction="LR"),
    "transformer": lambda: ag.step_through(transformer()),
    "folds": lambda: ag.step_through(long_chain()),
    "scan": lambda: ag.step_through(recurrent()[0]),
    "thinned loop": lambda: ag.step_through(unrolled(500), megabytes=0.3),
    "training": training,
}


@pytest.mark.parametrize("name", STEPPERS)
def test_both_ends_are_in_view_and_nothing_overlaps_whatever_is_open(show, name):
    stepper = STEPPERS[name]()
    for screen in (PHONE, DESKTOP):
        (player,) = show(stepper, screen)
        assert player.problems_on_the_way(30, toggling=3) == []


def test_odd_loops_play(show):
    for program in PROGRAMS.values():
        (player,) = show(ag.step_through(program(leaf([1.0, 3.0], "x"))))
        assert player.problems_on_the_way(12, toggling=4) == []


# In a classroom


def test_on_a_phone_all_fits_on_one_screen_and_fingers_work(show, browser):
    (player,) = show(ag.step_through(network()[0]), PHONE)
    for _ in range(player.count):
        assert player.is_on_screen(".ag-bar button, .ag-words")
        player.one(".ag-next").click()
    assert (
        min(x.rect[side] for x in player.every(".ag-bar button") for side in ("width", "height"))
        > 40
    )
    assert player.run("return document.documentElement.scrollWidth") == PHONE[0]

    size = player.text_size
    for kind, gap in ("touchStart", 30), ("touchMove", 45), ("touchMove", 60), ("touchEnd", None):
        points = [{"x": 190 + side * gap, "y": 60} for side in (-1, 1)] if gap else []
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    player.wait_until(lambda player: player.text_size == pytest.approx(2 * size, 0.05))


@pytest.mark.parametrize("screen", [PHONE, PROJECTOR])
@pytest.mark.parametrize("is_allowed", [True, False])
def test_full_screen_shows_its_own_exit(show, screen, is_allowed):
    (player,) = show(ag.step_through(network()[0])._repr_html_(), screen)
    if not is_allowed:
        player.run("Object.defineProperty(document, 'fullscreenEnabled', {value: false})")
    height = player.element.rect["height"]
    player.one(".ag-full").click()
    player.wait_until(
        lambda player: player.run("return !!document.fullscreenElement") == is_allowed
    )
    assert player.element.rect["height"] == screen[1] and player.is_on_screen(".ag-bar button")
    assert player.one(".ag-full").get_attribute("title").startswith("Leave")
    player.one(".ag-full").click()
    player.wait_until(lambda player: player.element.rect["height"] == height)


@pytest.mark.parametrize(("screen", "pixels"), [(PROJECTOR, 22), (OLD_PROJECTOR, 15)])
def test_on_a_projector_the_picture_is_as_large_as_the_text(show, screen, pixels):
    for result in fan_out()[0], transformer():
        (player,) = show(ag.step_through(result), screen)
        player.press(Keys.PAGE_DOWN * 2)
        assert player.text_size >= pixels
        for _ in range(15):  # some of these steps have an edge that is longer than the screen
            player.press(Keys.PAGE_DOWN * 2)
            assert player.text_size >= 0.89 * pixels and player.problems() == []


def test_a_saved_page_takes_keys_at_once_and_keeps_its_step(show, browser):
    (player,) = show(ag.step_through(network()[0]))
    player.run("document.activeElement.blur()")
    player.press(Keys.PAGE_DOWN * 5, Keys.PAGE_UP)
    assert player.position == 5
    player.find("v3")
    player.one(".ag-into").click()
    before = player.position, player.line, player.titles
    browser.refresh()
    player = Player(browser.find_element("css selector", ".ag-stepper"))
    assert (player.position, player.line, sorted(player.titles)) == (*before[:2], sorted(before[2]))


def test_after_a_click_on_a_button_the_space_bar_plays(show):
    (player,) = show(ag.step_through(fan_out()[0]))
    player.one(".ag-last").click()
    player.one(".ag-first").click()
    player.one(".ag-next").click()
    player.press(Keys.SPACE)
    assert player.one(".ag-play").get_attribute("aria-pressed") == "true"
    player.press(Keys.SPACE)
    assert player.one(".ag-play").get_attribute("aria-pressed") == "false"
    player.press(Keys.HOME, Keys.SPACE, Keys.SPACE)
    assert player.position == 1
