"""The random programs find faults that are planted on purpose, at the size that CI runs."""

import pytest
from hypothesis import Phase, settings

from autograd_core._core import PRIMITIVES
from autograd_core._jit.guard import Guard
from autograd_core._mutation.views import View
from autograd_core._numpy_api.promotion import strong
from autograd_core._numpy_api.scalars import PythonScalar

from .test_programs import outcomes_of


def views_miss_writes_to_their_base(patch):
    patch.setattr(View, "current", lambda view, tensor: tensor._node)
    return "eager"


def outside_values_are_frozen(patch):
    patch.setattr(Guard, "add_tests", lambda *args: None)
    return "jit on numpy"


def float_arguments_are_float64(patch):
    patch.setattr(PythonScalar, "_typed_operands", staticmethod(lambda op, x: [*map(strong, x)]))
    return "jit on numpy"


def overwritten_elements_keep_their_gradient(patch):
    assign = PRIMITIVES["assign"]
    right = assign.pullback
    patch.setattr(assign, "pullback", lambda g, *args, key: [g, right(g, *args, key=key)[1]])
    patch.setattr(assign, "in_place_pullback", None)
    return "gradients"


@pytest.mark.parametrize(
    "plant",
    [
        views_miss_writes_to_their_base,
        outside_values_are_frozen,
        float_arguments_are_float64,
        overwritten_elements_keep_their_gradient,
    ],
)
def test_it_is_found(plant, monkeypatch):
    mode = plant(monkeypatch)
    unshrunk = settings(
        settings.get_profile("seeded"), phases=[Phase.generate], report_multiple_bugs=False
    )
    with pytest.raises(AssertionError, match=r"in NumPy|finite differences"):
        outcomes_of(mode, unshrunk)
