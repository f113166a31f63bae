"""Regenerates docs/images. Needs Chromium; run `python -m docs.make_images` in the repository."""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

import autograd_core as ag
import nn
import optim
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


def convolutional():
    ag.seed(0)
    digits = load_digits()
    images = ag.tensor(digits.images[:2, None].repeat(2, 2).repeat(2, 3) / 16, np.float32, name="X")
    layers = nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.cross_entropy(nn.Sequential(*layers, nn.Linear(384, 10))(images), digits.target[:2])


def training():
    ag.seed(0)
    model = nn.MLP([3, 4, 2])
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    data = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2
    return nn.step_through(model, nn.cross_entropy, optimizer, data, batch_size=4)


def photograph(browser, stepper, step, size, name):
    path = IMAGES / f"{name}.png"
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "stepper.html"
        stepper.save(page)
        screen = {"width": size[0], "height": size[1], "deviceScaleFactor": 2, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get(f"{page.as_uri()}#step={step}")
    time.sleep(0.5)  # for the picture to come to rest
    browser.save_screenshot(str(path))
    picture = Image.open(path).convert("RGB")
    picture.quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)


def main():
    for build in (expression, network, loop, faults):
        ag.draw(build()).save(IMAGES / f"{build.__name__}.svg")
    with chromium.start() as browser:
        photograph(browser, ag.step_through(expression()), 7, (860, 400), "stepper")
        photograph(browser, ag.step_through(convolutional()), 6, (1150, 620), "stepper-network")
        photograph(browser, ag.step_through(graphs.unrolled(40)), 119, (1000, 560), "stepper-loop")
        photograph(browser, training(), 43, (1280, 620), "stepper-training")


if __name__ == "__main__":
    main()
