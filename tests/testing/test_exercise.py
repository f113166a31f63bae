"""`check_exercise` says what is wrong with an answer, in a sentence and with no traceback."""

import subprocess
import sys

import numpy as np
import pytest

import autograd_core as ag
from autograd_core.testing import check_exercise, check_grads


@pytest.fixture
def verdict(capsys):
    """What a check of one line says about answers that are global variables."""

    def run(line, **answers):
        namespace = {"np": np, "check_grads": check_grads, **answers}
        exec(f"def check({', '.join(answers)}): {line}", namespace)
        passed = check_exercise(namespace["check"])
        printed = capsys.readouterr()
        assert not printed.err
        assert passed is (printed.out == "✓ Right.\n")
        return " ".join(printed.out.split())

    return run


@pytest.mark.parametrize(
    "a",
    [
        [1, -2],
        (1.0, -2.000001),
        np.array([1, -2], np.float32),
        ag.tensor([1.0, -2.0], requires_grad=True),
        [ag.tensor(1.0, requires_grad=True), np.float64(-2)],
    ],
)
def test_right_numbers_pass_in_any_container(verdict, a):
    assert verdict("a.equals([1.0, -2.0])", a=a) == "✓ Right."


@pytest.mark.parametrize(
    ("a", "expected", "said"),
    [
        ("2.5", 2.5, "should be a number, but it is the text '2.5'."),
        (None, 2.5, "should be a number, but it is None."),
        (2.5 + 1j, 2.5, "should be a number, but it is of type complex."),
        (len, [1, 2], "should be an array of numbers, but it is a function."),
        ([1, [2]], [1, 2], "should be an array of numbers, but it is a list of 2."),
        ([2.5], 2.5, "has shape (1,), but it should be a single number."),
        (1, [1, 1], "is a single number, but it should have shape (2,)."),
        ([[1], [1]], [1, 1], "has shape (2, 1), but it should have shape (2,)."),
        (np.nan, 2.5, "is nan."),
        ([1, np.inf], [1, 2], "is inf at element [1]."),
        (-2.5, 2.5, "has the wrong sign."),
        (5, 2.5, "is 2 times what it should be."),
        (-1.25, 2.5, "is -0.5 times what it should be."),
        ([1.7, 3.4], [1, 2], "is 1.7 times what it should be."),
        (4.25, 2.5, "is 4.25, which is too high."),
        (4, 2, "is 4, which is too high."),
        (1e-9, 0.0, "is 1e-09, which is too high."),
        ([0, 0], [1, 2], "is 0 at element [0], which is too low."),
        ([[1, 2], [0, 4]], [[1, 2], [3, 4]], "is 0 at element [1, 0], which is too low."),
        (2.501, 2.5, "is 2.501, which is within 1% but not close enough."),
    ],
)
def test_it_says_how_a_number_is_wrong(verdict, a, expected, said):
    assert verdict(f"a.equals({expected})", a=a) == f"✗ Not right: `a` {said}"


def test_tolerances_are_as_asked(verdict):
    assert verdict("a.equals(2.5, rtol=0.01)", a=2.52) == "✓ Right."
    assert verdict("a.equals(0, atol=0.01)", a=0.005) == "✓ Right."
    assert "too high" in verdict("a.equals(2.5, rtol=0.01)", a=2.53)


def test_a_likely_mistake_gets_its_own_remark_and_any_other_the_hint(verdict):
    line = "a.equals(3.0, mistakes=[(-3, 'Uphill.'), (np.ones(9), 'Ones.')], hint='Look again.')"
    assert verdict(line, a=-3) == "✗ Not right: `a` is -3. Uphill."
    assert verdict(line, a=np.ones(9)) == "✗ Not right: `a` is wrong. Ones."
    assert verdict(line, a=7).endswith("too high. Look again.")
    assert verdict(line, a=np.nan).endswith("is nan. Look again.")


@pytest.mark.parametrize(
    "a", [..., [1, ...], (..., ...), {"key": ...}, np.array([...]), np.array(...)], ids=repr
)
def test_a_blank_is_unanswered_and_the_check_does_not_run(verdict, a):
    assert verdict("print('ran')", a=a) == "○ Not answered yet: replace the `...` in `a`."


@pytest.mark.parametrize("f", [lambda x: ..., lambda x: (x, ...), lambda x: ... * x])
def test_a_function_with_a_blank_is_unanswered(verdict, f):
    assert verdict("f(1.0).equals(1)", f=f) == "○ Not answered yet: replace the `...` in `f`."


def test_half_an_answer_is_checked_but_never_passes(verdict):
    assert "wrong sign" in verdict("a.equals(1); b.equals(2)", a=-1, b=...)
    assert verdict("a.equals(1); b.equals(2)", a=1, b=...).endswith("`...` in `b`.")
    assert verdict("a.equals(1)", a=1, b=...).endswith("`...` in `b`.")


def test_an_answer_cell_that_has_not_run_is_named(capsys):
    assert not check_exercise(lambda never_defined: None)
    assert "`never_defined` is not defined. Run the cell" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("f", "said"),
    [
        (4, "`f` should be a function, but it is of type int."),
        (lambda x: None, "`f(2)` gives None. Is a `return` missing?"),
        (lambda x: 1 / (x - 2), "`f(2)` raised ZeroDivisionError: "),
        (lambda: 4, "`f(2)` raised TypeError: "),
        (lambda x: np.log(-x), "`f(2)` is nan."),
        (lambda x: 2 * x, "`f(3)` is 6, but it should be 9."),
        (lambda x: x * x + 1e-4, "`f(2)` is 4.0001, but it should be 4."),
    ],
)
@pytest.mark.filterwarnings("error")
def test_it_says_for_which_input_a_function_fails(verdict, f, said):
    assert said in verdict("f(2.0).equals(4.0); f(3.0).equals(9.0)", f=f)


def test_a_large_argument_is_shown_by_its_name(verdict):
    line = "f(np.ones(9), np.ones(2), scale=0.5).equals(1.0)"
    assert "`f(images, [1, 1], scale=0.5)`" in verdict(line, f=lambda images, b, scale: 7)
    assert "`f(…, [1, 1], scale=0.5)`" in verdict(line, f=lambda *args, scale: 7)


def test_a_function_cannot_change_what_it_is_compared_with(verdict):
    line = "x = np.array([1.0, 2.0]); f(x).equals(x)"
    assert "2 times" in verdict(line, f=lambda x: np.multiply(x, 2, out=x))


def test_parts_are_checked_one_by_one(verdict):
    line = "a.parts(2)[1].equals(5.0)"
    assert verdict(line, a=(0, 5)) == "✓ Right."
    assert "`a[1]` has the wrong sign" in verdict(line, a=(0, -5))
    assert "should be a tuple of 2, but it is a tuple of 3" in verdict(line, a=(0, 5, 0))


def test_choices(verdict):
    line = "a.is_choice('up', {'down': 'Look at the sign.'})"
    assert verdict(line, a=" Up") == "✓ Right."
    assert verdict(line, a="down").endswith("should not be 'down'. Look at the sign.")
    assert verdict(line, a=np.ones(2)).endswith("one of 'down', 'up', but it is [1, 1].")

    line = "a.is_choice(np.float64(1) > 0, {True: '', False: 'No.'})"
    assert verdict(line, a=np.True_) == verdict(line, a=ag.tensor(1.0) > 0) == "✓ Right."
    assert verdict(line, a=False).endswith("should not be False. No.")
    assert "should be one of False, True" in verdict(line, a="no")


def test_asserts_and_other_errors_become_sentences(verdict):
    assert verdict("assert a.value > 1, 'it is small.'", a=0) == "✗ Not right: it is small."
    assert "does not hold" in verdict("assert a.value > 1", a=0)
    assert "checking your answer raised AttributeError" in verdict("a.value.weight", a=0)
    assert "Use is_choice" in verdict("a.equals('up')", a="up")
    wrong = ag.custom_vjp(np.sin, lambda g, out, x: (g,))
    assert "order 1 is wrong" in verdict("check_grads(f.value, 1.0)", f=wrong)


def test_it_needs_no_hypothesis():
    script = "import sys; sys.modules['hypothesis'] = None; import autograd_core as ag; "
    subprocess.run([sys.executable, "-c", f"{script}ag.testing.check_exercise"], check=True)
