"""Regenerates docs/images. Needs Chromium; run `python -m docs.make_images` in the repository."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from selenium.webdriver import Keys

import autograd_core as ag
import nn
from tests.viz import chromium, graphs

IMAGES = Path(__file__).parent / "images"


def expression():
    x = ag.tensor(2.0, requires_grad=True, name="x")
    y = np.sin(x).named("y")
    return y * x


def network():
    ag.seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    rows = ag.random.normal(size=(4, 3)).named("X")
    return nn.cross_entropy(model(rows), np.array([0, 1, 1, 0]))


def loop():
    return graphs.recurrent()[0]


def faults():
    x = ag.tensor(0.0, requires_grad=True, name="x")
    z = ag.tensor(-1.0, requires_grad=True, name="z")
    return np.sqrt(x) + ag.relu(z)


def photograph(browser, stepper, steps_from_end, width, path):
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "stepper.html"
        stepper.save(page)
        screen = {"width": width, "height": 800, "deviceScaleFactor": 2, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(page.as_uri())
    player = browser.find_element("css selector", ".ag-stepper")
    player.send_keys(Keys.END, *[Keys.LEFT] * steps_from_end)
    browser.execute_script(  # no focus ring, and no fade caught halfway
        "document.activeElement.blur();"
        "document.getAnimations().forEach((animation) => animation.cancel())"
    )
    player.screenshot(str(path))
    Image.open(path).convert("RGB").quantize(256, dither=Image.Dither.NONE).save(
        path, optimize=True
    )


def main():
    for build in (expression, network, loop, faults):
        ag.draw(build()).save(IMAGES / f"{build.__name__}.svg")
    with chromium.start() as browser:
        photograph(browser, ag.step_through(expression()), 0, 860, IMAGES / "stepper.png")
        photograph(browser, ag.step_through(network()), 4, 1150, IMAGES / "stepper-network.png")


if __name__ == "__main__":
    main()
