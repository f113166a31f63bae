"""The three situations: the system's dot, pygraphviz alone, and neither."""

import shutil
import sys

import pytest

import autograd_core as ag

from .graphs import ODD_NAMES, cards, fan_out, groups, network, oddly_named


@pytest.fixture
def no_dot(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def no_pygraphviz(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)


def assert_draws(folder):
    drawing = ag.draw(oddly_named())
    assert set(ODD_NAMES) <= set(cards(drawing))
    assert len(groups(ag.draw(network()[0]), "cluster")) == 4
    assert "pip install" not in repr(drawing)
    drawing.save(folder / "graph.png")
    assert (folder / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_with_dot_alone(no_pygraphviz, tmp_path):
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz's dot on PATH")
    assert_draws(tmp_path)


def test_with_pygraphviz_alone(no_dot, tmp_path):
    assert_draws(tmp_path)


def test_with_neither(no_dot, no_pygraphviz, tmp_path):
    loss, _ = fan_out()
    drawing = ag.draw(loss)
    assert drawing.source.startswith("digraph")
    assert drawing._repr_svg_() is None
    assert "h = tanh(v₁)" in repr(drawing)
    assert "pip install 'autograd-core[viz]'" in repr(drawing)

    drawing.save(tmp_path / "graph.dot")
    (tmp_path / "kept.svg").write_text("earlier")
    with pytest.raises(RuntimeError, match="pip install"):
        drawing.save(tmp_path / "kept.svg")
    assert (tmp_path / "kept.svg").read_text() == "earlier"

    page = ag.step_through(loss)._repr_html_()
    assert "pip install" in page
    assert "(1 − h²)" in page
