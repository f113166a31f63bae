"""Small graphs, and ways to read a picture, that the tests share."""

from xml.etree import ElementTree

import numpy as np

import autograd_core as ag
import nn

ODD_NAMES = ["<script>", 'a"b|{c}\\N', "θ₁", "</script><!--", "&amp; it's ]]>", "$x$ \\", "{x}"]
SVG = "{http://www.w3.org/2000/svg}"


def leaf(value, name=None):
    return ag.tensor(value, requires_grad=True, name=name)


def fan_out():
    x, y = leaf(1.0, "x"), leaf(-2.0, "y")
    h = np.tanh(x * y).named("h")
    return h * h + np.exp(h) / x, [x, y]


def network():
    ag.seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    rows = np.random.default_rng(0).normal(size=(5, 3))
    return nn.cross_entropy(model(rows), np.array([0, 1, 1, 0, 1])), model


def recurrent():
    ag.seed(0)
    cell = nn.Linear(3, 3)

    def step(h, x):
        h = np.tanh(cell(h) + x).named("h")
        return h, h

    rows = ag.random.normal(size=(50, 3)).named("X")
    last, states = ag.scan(step, leaf(np.zeros(3, np.float32), "h₀"), rows)
    return last.sum() + states.mean(), cell


def unrolled(count):
    w, h = leaf(0.9, "w"), leaf(1.0, "h₀")
    for _ in range(count):
        h = (w * h + 1).named("h")
    return h


def oddly_named():
    leaves = [leaf(index + 1.0, name) for index, name in enumerate(ODD_NAMES)]
    return np.stack([np.sin(x) for x in leaves]).sum()


def groups(drawing, kind):
    svg = ElementTree.fromstring(drawing._repr_svg_())
    return [g for g in svg.iter(SVG + "g") if g.get("class", "").startswith(kind)]


def texts(element):
    return [text.text.replace("\xa0", " ").strip() for text in element.iter(SVG + "text")]


def cards(drawing):
    """Each box of the picture, by its heading."""
    return {texts(g)[0]: g for g in groups(drawing, "node")}
