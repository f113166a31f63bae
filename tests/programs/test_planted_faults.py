"""The random programs find faults that are planted on purpose, at the size that CI runs."""

import pytest
from hypothesis import Phase, settings

from autograd_core._compiler.passes import nested
from autograd_core._core import PRIMITIVES
from autograd_core._jit.guard import Guard
from autograd_core._mutation.views import View
from autograd_core._numpy_api.promotion import strong
from autograd_core._numpy_api.scalars import PythonScalar
from autograd_core._transforms.control import derived
from autograd_core._transforms.control.branch import Branch
from autograd_core._transforms.control.loop import Loop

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


def all_examples_take_the_first_ones_branch(patch):
    right = Branch.map

    def wrong(op, inputs, batched):
        choice, *args = inputs
        return right(op, [choice[[0, 0]] if batched[0] else choice, *args], batched)

    patch.setattr(Branch, "map", wrong)
    return "control, vmap"


def examples_that_have_stopped_go_on(patch):
    right = Loop._map_ragged

    def wrong(*args):
        with patch.context() as inner:
            inner.setattr(derived, "by_example", lambda active, if_true, if_false: if_true)
            return right(*args)

    patch.setattr(Loop, "_map_ragged", wrong)
    return "control, vmap"


def rebuilt_loops_all_run_forward(patch):
    right = Loop.like
    patch.setattr(
        Loop, "like", lambda *args, **changes: right(*args, **changes | {"reverse": False})
    )
    return "control, gradients"


def a_constant_first_state_never_gets_a_derivative(patch):
    right = Loop._with_affected_states
    patch.setattr(
        Loop,
        "_with_affected_states",
        lambda op, flags, how: (
            list(flags) if how is derived.moving_outputs else right(op, flags, how)
        ),
    )
    return "control, gradients"


def a_constant_first_state_is_folded_into_the_step(patch):
    right = nested._specialised

    def wrong(function, args, states, rows=0):
        return right(function, args, 0, rows and states + rows)

    patch.setattr(nested, "_specialised", wrong)
    return "control, jit on numpy"


@pytest.mark.parametrize(
    "plant",
    [
        views_miss_writes_to_their_base,
        outside_values_are_frozen,
        float_arguments_are_float64,
        overwritten_elements_keep_their_gradient,
        all_examples_take_the_first_ones_branch,
        examples_that_have_stopped_go_on,
        rebuilt_loops_all_run_forward,
        a_constant_first_state_never_gets_a_derivative,
        a_constant_first_state_is_folded_into_the_step,
    ],
)
def test_it_is_found(plant, monkeypatch):
    mode = plant(monkeypatch)
    unshrunk = settings(
        settings.get_profile("seeded"), phases=[Phase.generate], report_multiple_bugs=False
    )
    with pytest.raises(AssertionError, match=r"in NumPy|finite differences"):
        outcomes_of(mode, unshrunk)
