"""Writes docs/functions.md. Run it from the repository's root:

    python -m tests.numpy_api.function_list

A function is listed as differentiable only if, in the table of operations, a gradient that is not
zero passes through a direct call of it. It is listed as real only if each such call is refused
when its arguments are made complex.
"""

import copy
import inspect
import pkgutil
import re
import textwrap
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import autograd_core as ag
import autograd_core.scipy
from autograd_core._ir.tree import flatten
from autograd_core._numpy_api import load_rules
from autograd_core._numpy_api.dispatch import RULES, describe

from ..table import checks, sampling
from ..table.entry import families

load_rules(with_scipy=True)

PAGE = Path(__file__).resolve().parents[2] / "docs" / "functions.md"
ALIASES = {
    "np.amax", "np.amin", "np.around", "np.asanyarray", "np.degrees", "np.radians", "np.fix",
    "np.linalg.cross", "np.linalg.diagonal", "np.linalg.matmul", "np.linalg.matrix_transpose",
    "np.linalg.outer", "np.linalg.tensordot", "np.linalg.trace", "np.linalg.vecdot",
}  # fmt: skip
TITLES = {
    "skipping_nan": "Skipping NaN",
    "einsum": "Products",
    "pointwise": "Elementwise",
    "padding": "Joining",
    "complex_parts": "Complex numbers",
    "fft": "Fourier transforms",
}


class Functions(NamedTuple):
    differentiable: dict  # NumPy's, by family
    others: list
    scipy: dict  # by submodule
    only_real: list


def passes_gradient(results, leaves):
    for leaf in leaves:
        leaf.grad = None
    for y in flatten(results)[0]:
        if isinstance(y, ag.Tensor) and y.requires_grad:
            y.backward(*checks.uneven([y], 0))
    return any(leaf.grad is not None and leaf.grad.any() for leaf in leaves)


def with_complex(args, places):
    """Copies of `args`, since a call may write to them. The tensors at `places` are complex."""

    def copied(x, dtype):
        if type(x) in (list, tuple):
            return type(x)(copied(item, dtype) for item in x)
        return ag.tensor(x.detach(), dtype) if isinstance(x, ag.Tensor) else copy.copy(x)

    return [copied(x, complex if place in places else None) for place, x in enumerate(args)]


def takes_complex(function, calls, **options):
    """True if one of the calls works, else False if one is refused as complex, else None."""
    verdict = None
    for args in calls:
        try:
            function(*args, **options)
        except (*checks.REFUSALS, AttributeError) as error:
            verdict = False if re.search(checks.NAMES_COMPLEX, str(error)) else verdict
        else:
            return True
    return verdict


def complex_calls(args):
    """`args` with all of their float tensors made complex, and with each alone."""
    dtypes = [[x.dtype for x in flatten(arg)[0] if isinstance(x, ag.Tensor)] for arg in args]
    places = [n for n, found in enumerate(dtypes) if any(d.kind in "fc" for d in found)]
    places = places or [n for n, found in enumerate(dtypes) if found]
    return (with_complex(args, chosen) for chosen in [places, *zip(places)] if chosen)


def run_the_table():
    """The keys of `RULES` that pass a gradient, and those that take only real arguments."""
    found, verdicts, running, leaves = set(), defaultdict(set), [], []

    def spy(key, rule):
        def spied(*args, **kwargs):
            is_direct = set(running) <= {np.ufunc}
            running.append(key)
            try:
                if is_direct and key is not np.ufunc and True not in verdicts[key]:
                    verdicts[key].add(takes_complex(rule, complex_calls(args), **kwargs))
                result = rule(*args, **kwargs)
                written = args[0] if result is None else result
                if is_direct and key not in found and passes_gradient(written, leaves):
                    found.add(key)
                return result
            finally:
                running.pop()

        return spied

    with mock.patch.dict(RULES, {key: spy(key, rule) for key, rule in RULES.items()}):
        for entry in (entry for entries in families().values() for entry in entries):
            arrays = sampling.values(entry, sampling.typical(entry))
            tensors = [ag.tensor(x, requires_grad=checks.is_inexact(x)) for x in arrays]
            leaves[:] = [x for x in tensors if x.is_leaf]
            sampling.bind(entry, entry.function)(*tensors)
    return found, {key for key, seen in verdicts.items() if seen - {None} == {False}}


def is_ours(x):
    return str(getattr(x, "__module__", "")).startswith("autograd_core.scipy")


def scipy_functions():
    """What `autograd_core.scipy` has in place of SciPy's own: each with its submodule and name."""
    for found in pkgutil.iter_modules(autograd_core.scipy.__path__):
        if found.name.startswith("_"):
            continue
        theirs = import_module(f"scipy.{found.name}")
        for name, x in vars(import_module(f"autograd_core.scipy.{found.name}")).items():
            if name in theirs.__all__ and is_ours(x):
                yield found.name, name, x


def family(key):
    if describe(key).startswith("np.linalg"):
        return "Linear algebra"
    if isinstance(key, np.ufunc):
        return "Products" if key.signature else "Elementwise"
    module = inspect.unwrap(RULES[key]).__module__.rpartition(".")[2]
    return TITLES.get(module, module.title())


def public_name(key):
    return describe(key).replace("np.lib.scimath", "np.emath")


@checks.quietly()
def functions():
    found = Functions(defaultdict(list), [], defaultdict(list), [])
    differentiable, only_real = run_the_table()
    for key in RULES:
        name = public_name(key) if callable(key) and key is not np.ufunc else ""
        if not name.startswith(("np.", "scipy.")):
            continue
        if key not in differentiable:
            found.others.append(name)
        elif name.startswith("scipy."):
            found.scipy["special"].append(key.__name__)
        else:
            found.differentiable[family(key)].append(name)
        if key in only_real:
            found.only_real.append(name)
    z = ag.tensor(np.eye(2) + 0.5j)
    for module, name, x in scipy_functions():
        if module == "stats":
            methods = sorted(method for method, f in vars(x).items() if inspect.isfunction(f))
            found.scipy[module].append((name, methods))
            continue
        found.scipy[module].append(name)
        if takes_complex(x, [(z,), (1, z), (z, 1), (z, z)]) is False:
            found.only_real.append(f"scipy.{module}.{name}")
    return found


def distinct_count(differentiable):
    names = {name for names in differentiable.values() for name in names}
    return sum(name.startswith("np.") for name in names - ALIASES)


def listed(names):
    return textwrap.fill(", ".join(f"`{name.removeprefix('np.')}`" for name in sorted(names)), 100)


def distributions(pairs):
    """A table with a row for each set of methods."""
    rows = defaultdict(list)
    for name, methods in sorted(pairs):
        rows[", ".join(f"`{method}`" for method in methods)].append(f"`{name}`")
    lines = [f"| {', '.join(names)} | {methods} |" for methods, names in rows.items()]
    return "\n".join(["| Distributions | Methods that take tensors |", "|---|---|", *lines])


def page(found):
    families = sorted(found.differentiable.items())
    numpy = "\n\n".join(f"## {title}\n\n{listed(names)}" for title, names in families)
    scipy = "\n\n".join(
        f"### `{module}`\n\n{(distributions if module == 'stats' else listed)(names)}"
        for module, names in sorted(found.scipy.items())
    )
    count = distinct_count(found.differentiable)
    return f"""# Supported functions

<!-- Generated by `python -m tests.numpy_api.function_list`. Do not edit. -->

{count} distinct NumPy functions differentiate, not counting aliases, methods or SciPy's functions.
Names are in `np` unless they say otherwise. [NumPy on tensors](numpy.md) has the limits.

{numpy}

## SciPy

These are in the submodules of `autograd_core.scipy`, which [SciPy](scipy.md) describes.

{scipy}

## Without a derivative

These take tensors too. Their results are integers, truth values, constants, steps or text.

{listed(found.others)}

## Real input only

These raise an error for [complex](complex.md) input. So do the distributions of `scipy.stats`, and
`ag.sigmoid`, `ag.softplus`, `ag.relu`, `ag.softmax`, `ag.log_softmax`, `ag.logsumexp`,
`ag.softmax_loss`, `ag.gelu`, `ag.standardize`, `ag.attention` and `ag.attention_weights`.
Some other functions take it in only one argument: `interp` in `fp`, and `histogram` in `weights`.

{listed(found.only_real)}
"""


if __name__ == "__main__":
    PAGE.write_text(page(functions()), encoding="utf-8")
