import os
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import nn

from .conftest import EXAMPLES

pytestmark = pytest.mark.usefixtures("examples_on_path")


@pytest.fixture
def clothes():
    if not Path("/usr/share/datasets/fashion-mnist").is_dir():
        assert not os.environ.get("CI"), "CI must run the tests that need Fashion-MNIST"
        pytest.skip("needs Debian's package dataset-fashion-mnist")
    return nn.datasets.fashion_mnist("test")


def figure(label, printed):
    return float(re.search(rf"{label}: ([\d.]+)", printed)[1])


def test_a_residual_network_learns_clothes(quick, clothes):
    assert clothes.images.shape == (10_000, 28, 28)
    assert np.bincount(clothes.labels).tolist() == [1000] * 10
    printed = quick("fashion_resnet.py")
    assert figure("validation accuracy", printed) > 60  # guessing gives 10
    assert "back end: c\n" in printed


@pytest.mark.parametrize("model", ["lstm", "transformer"])
def test_a_language_model_uses_its_context_but_cannot_see_ahead(model, quick, tmp_path):
    # Each letter is one of the two after the one before: 1 bit, where letters alone have 3.
    steps = np.random.default_rng(0).integers(1, 3, 20_000)
    (tmp_path / "walk.txt").write_text("".join("abcdefgh"[n] for n in np.cumsum(steps) % 8))
    printed = quick("language_model.py", model, "--text", tmp_path / "walk.txt")
    assert figure("1-gram", printed) == pytest.approx(3, abs=0.02)
    assert figure("3-gram", printed) == pytest.approx(1, abs=0.02)
    assert 0.98 < figure(model, printed) < 1.2
    assert "back end: c\n" in printed


def test_the_reference_text_has_no_paragraph_twice():
    paragraphs = runpy.run_path(str(EXAMPLES / "language_model.py"))["reference_text"]().split("\n")
    assert len(set(paragraphs)) == len(paragraphs) > 1000


def test_kneser_ney_gives_distributions():
    text = "the cat sat on the mat and the rat ate the hat"
    letters = sorted({*text, "z"})
    model = runpy.run_path(str(EXAMPLES / "_ngrams.py"))["KneserNey"](text, 4, len(letters))
    for context in ("the", "at ", "zzt"):
        each = np.array([model.probabilities(context, letter) for letter in letters])
        assert each.min() > 0
        np.testing.assert_allclose(each.sum(axis=0), np.ones(4))
