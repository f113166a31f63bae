import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
import nn
from nn import plot
from nn.plot._canvas import NEGATIVE, NOT_FINITE, POSITIVE

matplotlib.use("agg")
CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize(
    "draw",
    [
        lambda model, **ax: plot.learning_curves([3, 2, np.nan], **ax),
        lambda model, **ax: plot.decision_boundary(model, CORNERS, [0, 1, 1, 2], **ax),
        lambda model, **ax: plot.descent_paths(lambda w: w @ w, CORNERS, resolution=9, **ax),
        lambda model, **ax: plot.weight_images(model[2], **ax),
        lambda model, **ax: plot.hinton(model[0], **ax),
        plot.network,
        plot.gradient_sizes,
    ],
)
def test_each_plot_renders_returns_its_axes_and_changes_nothing(draw, ax):
    def state():
        tensors = [t.tolist() for p in model.parameters() for t in (p, p.grad)]
        return tensors, [module.training for module in model.modules()]

    model = nn.MLP([2, 16, 3])
    model[1].eval()
    model(CORNERS).sum().backward()
    before = state()
    assert draw(model, ax=ax) is ax and not pyplot.get_fignums()
    draw(model).figure.savefig(io.BytesIO(), dpi=30)
    pyplot.close()
    assert state() == before


def test_learning_curves_take_tracked_losses(ax):
    w = ag.tensor(2.0, requires_grad=True)
    plot.learning_curves({"_a": [w * 2, w * 1], "b": [5, 3]}, log=True, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 4], [2, 2]]
    assert [text.get_text() for text in ax.get_legend().texts] == ["_a", "b"]


@pytest.mark.parametrize(
    "model",
    [
        lambda x: x[:, 0] - 0.25,
        lambda x: ag.sigmoid(x[:, :1] - 0.25),
        lambda x: x[:, 0] > 0.25,
        lambda x: np.stack([0.25 - x[:, 0], 0 * x[:, 0]], axis=1),
    ],
    ids=["logit", "probability", "class", "scores"],
)
def test_the_boundary_lies_where_the_class_changes(model, ax):
    plot.decision_boundary(model, CORNERS, [-1, -1, 1, 1], ax=ax)
    region_0, edge = (artist.get_paths()[0].vertices[:, 0] for artist in ax.collections[:2])
    assert_allclose(edge, 0.25, atol=0.01)
    assert region_0.min() < 0 and region_0.max() < 0.26
    assert ax.collections[-1].get_offsets().tolist() == CORNERS[2:]


def test_contours_follow_the_loss(ax):
    plot.descent_paths(lambda w: w[0] ** 2 + 4 * w[1] ** 2, [[2, 1], [-2, -1]], ax=ax)
    contours = ax.collections[0]
    assert_allclose(contours.get_paths()[7].vertices ** 2 @ [1, 4], contours.levels[7], rtol=0.01)


def test_weight_images_are_tiled_row_by_row(ax):
    plot.weight_images(np.arange(12).reshape(2, 6), (2, 3), ax=ax)
    expected = [[0, 1, 2, -1, 6, 7, 8], [3, 4, 5, -1, 9, 10, 11]]
    assert_array_equal(ax.images[0].get_array().filled(-1), expected)
    assert ax.images[0].get_clim() == (-11, 11)


def test_hinton_areas_and_colours(ax):
    (squares,) = plot.hinton([[4, -1, np.nan]], ax=ax).collections
    areas = [np.ptp(path.vertices, axis=0).prod() for path in squares.get_paths()]
    assert areas[0] == pytest.approx(4 * areas[1])
    colours = [to_hex(colour).upper() for colour in squares.get_facecolor()]
    assert colours == [POSITIVE, NEGATIVE, NOT_FINITE]


def test_network_edges_join_the_right_units(ax):
    weights = np.zeros((2, 100))
    weights[1, 99] = -3
    edges = plot.network([weights], max_units=4, ax=ax).collections[0]
    assert len(edges.get_segments()) == 8
    assert edges.get_segments()[np.argmax(edges.get_linewidth())].tolist() == [[0, -2], [1, -0.5]]


def test_gradient_sizes_name_what_has_no_bar(ax):
    model = nn.MLP([2, 1, 1], dtype=np.float64)
    model[0].weight.grad, model[0].bias.grad, model[2].weight.grad = (
        [[1e200, 7e200]],
        [0],
        [[np.nan]],
    )
    plot.gradient_sizes(model, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["5e+200", "0", "nan", "no gradient"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: plot.gradient_sizes(nn.Linear(1, 1)), "backward"),
        (lambda: plot.weight_images(nn.Linear(960, 3)), r"shape=\(height, width\)"),
        (lambda: plot.hinton(nn.MLP([2, 2])), r"model\[0\]"),
        (lambda: plot.network([np.ones((3, 2)), np.ones((1, 4))]), "feed the next"),
        (lambda: plot.decision_boundary(np.sum, np.ones((4, 3)), [0] * 4), r"\(n, 2\)"),
        (lambda: plot.decision_boundary(np.sum, CORNERS, [0]), "4 points"),
        (lambda: plot.descent_paths(np.square, CORNERS, resolution=3), "one number"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
