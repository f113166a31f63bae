"""Run the test suite of HIPS autograd against this library.

    pip download --no-deps --no-binary autograd autograd==1.9.1 && tar xf autograd-1.9.1.tar.gz
    python benchmarks/hips_suite.py autograd-1.9.1/tests

The tests' imports are pointed at this library, with the translations of `docs/migrating.md`. A test
that calls a name with no counterpart, such as one of autograd's internals, is skipped. Further
arguments go to pytest.
"""

import functools
import itertools
import os
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest

import autograd_core as ag

STEP, TOLERANCE = 1e-6, 1e-6  # those that the suite is written for
SAME_MODULES = (
    "numpy numpy.random numpy.linalg numpy.fft scipy scipy.integrate scipy.linalg scipy.signal "
    "scipy.special scipy.stats scipy.stats.multivariate_normal"
)


def mapped(f, *trees):
    first = trees[0]
    if isinstance(first, dict):
        return {key: mapped(f, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, list | tuple):
        parts = [mapped(f, *group) for group in zip(*trees, strict=True)]
        return first._make(parts) if hasattr(first, "_make") else type(first)(parts)
    return f(*trees)


def conj(tree):
    return mapped(lambda x: np.conj(x) if np.iscomplexobj(x) else x, tree)


def of_one_argument(transform):
    """From `transform(f, x, ...)` to autograd's form, `transform(f, argnum, ...)(*args)`."""

    def outer(f, argnum=0, *options, **named):
        def inner(*args, **kwargs):
            is_one = isinstance(argnum, int)

            def unary(x):
                given = list(args)
                for place, value in [(argnum, x)] if is_one else zip(argnum, x, strict=True):
                    given[place] = value
                return f(*given, **kwargs)

            x = args[argnum] if is_one else tuple(args[place] for place in argnum)
            return transform(unary, x, *options, **named)

        return inner

    return outer


def make_vjp(f, x):
    y, pull = ag.vjp(f, x)
    return lambda g: conj(pull(conj(g))[0]), y


def make_jvp(f, x):
    return lambda v: ag.jvp(f, (x,), (v,))


def grad(f, argnum=0):
    return lambda *args, **kwargs: conj(ag.grad(f, argnum)(*args, **kwargs))


def with_last_argument(product):
    def outer(f, argnum=0):
        return lambda *args: of_one_argument(product)(f, argnum, args[-1])(*args[:-1])

    return outer


def tensor_jacobian(f, x, v):
    return ag.jacobian(lambda x: np.tensordot(v, f(x), np.ndim(v)))(x)


def make_ggnvp(f, g=lambda y: np.sum(y**2, axis=-1) / 2, f_argnum=0):
    def at(f, x):
        y, pull = ag.vjp(f, x)
        return lambda v: pull(ag.jvp(ag.grad(g), (y,), (make_jvp(f, x)(v)[1],))[1])[0]

    return of_one_argument(at)(f, f_argnum)


def noise_like(tree):
    def draw(x):
        parts = np.random.randn(2, *np.shape(x))
        drawn = parts[0] + 1j * parts[1] if np.iscomplexobj(x) else parts[0]
        return drawn.astype(np.result_type(getattr(x, "dtype", x), 1.0))[()]

    return mapped(draw, tree)


def inner(a, b):
    terms = []

    def add(x, y):
        assert np.shape(x) == np.shape(y) and np.iscomplexobj(x) == np.iscomplexobj(y)
        terms.append(np.vdot(np.asarray(x), np.asarray(y)).real)

    mapped(add, a, b)
    return sum(terms)


def scalar_close(a, b):
    return abs(a - b) < TOLERANCE * max(1, abs(a + b))


def check_equivalent(a, b):
    direction = noise_like(a)
    assert scalar_close(inner(a, direction), inner(b, direction)), (a, b)


def check_grads(f, x, modes=("fwd", "rev"), order=2):
    """Compare each mode with a central difference along a random direction."""
    v, u = noise_like(x), noise_like(f(x))
    ahead, behind = (f(mapped(lambda x, v, h=h: x + h * v, x, v)) for h in (STEP / 2, -STEP / 2))
    slope = mapped(lambda a, b: (a * 1.0 - b) / STEP, ahead, behind)
    if "fwd" in modes:
        check_equivalent(ag.jvp(f, (x,), (v,))[1], slope)
        if order > 1:
            check_grads(lambda p: ag.jvp(f, p[:1], p[1:])[1], (x, v), modes, order - 1)
    if "rev" in modes:
        assert scalar_close(inner(ag.vjp(f, x)[1](u)[0], v), inner(u, slope))
        if order > 1:
            check_grads(lambda p: ag.vjp(f, p[0])[1](p[1])[0], (x, u), modes, order - 1)


def combo_check(f, *options, **named):
    def check(*choices, **named_choices):
        for args in itertools.product(*choices):
            for values in itertools.product(*named_choices.values()):
                kwargs = dict(zip(named_choices, values, strict=True))
                of_one_argument(check_grads)(f, *options, **named)(*args, **kwargs)

    return check


def missing(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return lambda *args, **kwargs: pytest.skip(f"uses {name}, which has no counterpart")


BUILTINS = {"dict": dict, "list": list, "tuple": tuple, "isinstance": isinstance}
TRANSLATED = {
    "": BUILTINS
    | {name: getattr(ag, name) for name in ("checkpoint", "elementwise_grad", "hessian")}
    | {
        "grad": grad,
        "value_and_grad": lambda f, argnum=0: ag.value_and_grad(f, argnum),
        "jacobian": ag.jacobian,
        "holomorphic_grad": ag.jacobian,
        "grad_and_aux": functools.partial(ag.grad, has_aux=True),
        "make_vjp": of_one_argument(make_vjp),
        "make_jvp": of_one_argument(make_jvp),
        "make_hvp": of_one_argument(lambda f, x: make_vjp(ag.grad(f), x)),
        "make_ggnvp": make_ggnvp,
        "deriv": of_one_argument(lambda f, x: make_jvp(f, x)(np.ones_like(x))[1]),
        "hessian_tensor_product": with_last_argument(lambda f, x, v: make_jvp(grad(f), x)(v)[1]),
        "tensor_jacobian_product": with_last_argument(tensor_jacobian),
    },
    ".builtins": BUILTINS,
    ".core": {"make_vjp": make_vjp},
    ".extend": {},
    ".misc": {"flatten": ag.flatten},
    ".test_util": {
        "check_grads": of_one_argument(check_grads),
        "check_equivalent": check_equivalent,
        "combo_check": combo_check,
        "scalar_close": scalar_close,
    },
    ".tracer": {"isbox": lambda x: isinstance(x, ag.Tensor) and x.requires_grad},
    ".util": {},
    ".wrap_util": {"unary_to_nary": of_one_argument},
}


def install():
    for suffix, names in TRANSLATED.items():
        module = sys.modules[f"autograd{suffix}"] = ModuleType(f"autograd{suffix}")
        vars(module).update(names, __getattr__=missing, __path__=[])
    for name in SAME_MODULES.split():
        sys.modules[f"autograd.{name}"] = import_module(f"autograd_core.{name}")
    for name in ("numpy", "scipy"):
        setattr(sys.modules["autograd"], name, sys.modules[f"autograd.{name}"])


if __name__ == "__main__":
    install()
    sys.exit(pytest.main(["-q", "-c", os.devnull, "-p", "no:cacheprovider", *sys.argv[1:]]))
