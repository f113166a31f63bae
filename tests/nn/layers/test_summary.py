from xml.etree import ElementTree

import numpy as np
import pytest

import autograd_core as ag
import nn


class Model(nn.Module):
    def __init__(self):
        self.head, self.embed, self.unused = nn.Linear(4, 7), nn.Embedding(7, 4), nn.Linear(1, 1)
        self.head.weight = self.embed.weight
        self.cell = nn.Linear(4, 4).requires_grad_(False)
        self.blocks = nn.ModuleList([nn.BatchNorm1d(4), nn.Dropout(), np.tanh])
        self.register_buffer("calls", 0)

    def forward(self, tokens, gain=1.0):
        self.calls += 1
        x = self.embed(tokens) * gain + ag.random.normal()
        for block in self.blocks:
            x = block(x)
        x, _ = ag.scan(lambda h, _: (self.cell(h), None), x, length=2)
        return {"logits": self.head(x), "parts": (x, self.blocks[2](x), self.blocks[2](x[0]), None)}


@pytest.mark.parametrize("example", [[3], ([3], 2.0), {"gain": 2.0, "tokens": [3]}])
def test_rows_are_in_the_order_of_calls_and_count_each_weight_once(example, recwarn):
    model = Model()
    found = nn.summary(model, example)
    assert [(row.key, row.layer, row.shape, row.weights) for row in found.rows] == [
        ("", "Model", {"logits": (1, 7), "parts": [(1, 4), (1, 4), (4,), None]}, 0),
        ("embed", "Embedding", (1, 4), 28),
        ("unused", "Linear", None, 2),
        ("blocks.0", "BatchNorm1d", (1, 4), 8),
        ("blocks.1", "Dropout", (1, 4), 0),
        ("blocks.2", "tanh", (1, 4), 0),
        ("cell", "Linear", (1, 4), 20),
        ("head", "Linear", (1, 7), 7),
        ("blocks.2", "tanh", (4,), 0),
    ]
    assert (found.total, found.trainable) == (sum(p.size for p in model.parameters()), 45)
    assert all(text in str(found) for text in ("7 + shared", "tanh, 2 calls", "not called"))
    assert not recwarn.list


@pytest.mark.parametrize("tokens", [[3], [99]], ids=["runs", "raises"])
def test_it_changes_nothing(tokens):
    model = Model()
    model.blocks[1].eval()

    def state():
        modules = [(module.training, module._hooks_around_forward) for module in model.modules()]
        return repr(model.state_dict()), modules, ag.random.get_state()

    before = state()
    try:
        nn.summary(model, tokens)
    except IndexError:
        assert tokens == [99]
    assert state() == before


def test_users_text_stays_text():
    key = '<b title="x">&amp;\n'

    class Odd(nn.Module):
        def __init__(self):
            self.parts = {key: type("<i>", (nn.Linear,), {})(1, 1)}

        def forward(self, x):
            return {key: self.parts[key](x)}

    found = nn.summary(Odd(), [[1.0]])
    table = ElementTree.fromstring(found._repr_html_())
    assert {x.tag for x in table.iter()} == {"table", "thead", "tbody", "tr", "th", "td"}
    assert {f"parts.{key}", "<i>", f"{{{key}: (1, 1)}}"} <= {x.text for x in table.iter()}
    assert len(str(found).splitlines()) == 6
