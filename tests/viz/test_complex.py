"""Complex values in the stepper and in printed tensors."""

import numpy as np

import autograd_core as ag


def backward_lines(loss):
    return [(x.formula, x.numbers) for x in ag.step_through(loss).steps if x.phase == "backward"]


def test_each_slope_is_conjugated_and_a_real_input_takes_the_real_part():
    x = ag.tensor(2.0, requires_grad=True, name="x")
    z = (x * (1 + 1j)).named("z")
    w = (z * (2 - 1j)).named("w")
    assert backward_lines(w.imag)[-3:] == [
        ("∂L/∂w += 1j · ∂L/∂L", "1j"),
        ("∂L/∂z += ∂L/∂w · conj(2-1j)", "1j × (2+1j) = -1+2j"),
        ("∂L/∂x += Re(∂L/∂z · conj(1+1j))", "Re((-1+2j) × (1-1j)) = 1"),
    ]


def test_a_matrix_product_shows_the_conjugate_transpose():
    a = ag.tensor([[1j, 2], [3, 4j]], name="A")
    v = ag.tensor([1j, 2], requires_grad=True, name="v")
    y = (a @ v).named("y")
    assert backward_lines(np.linalg.norm(y))[-1][0] == "∂L/∂v += conj(A)ᵀ @ ∂L/∂y"


def test_both_parts_are_printed():
    z = ag.tensor([1 + 2j, complex(0, np.inf)])
    assert repr(z) == "tensor([1. +2.j, 0.+infj])"
    assert ">1+2j<" in z._repr_html_()
