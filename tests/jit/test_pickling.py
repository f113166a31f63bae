"""A compiled function goes to another process as its function and settings, and compiles there."""

import copy
import pickle

import cloudpickle
import numpy as np

import autograd_core as ag
import nn

SCRIPT = """
import multiprocessing, joblib, numpy as np, autograd_core as ag

@ag.jit(backend="numpy")
def decorated(x, *, scale=2):
    return x * scale

def cube(x):
    return x**3

renamed, slope = ag.jit(cube, "numpy"), ag.jit(ag.grad(cube), "numpy")
nameless = ag.jit(lambda x: decorated(x) + 1, "numpy")

class Holder:
    @ag.jit(backend="numpy")
    def method(self, x):
        return -x

if __name__ == "__main__":
    functions = [decorated, renamed, slope, nameless]
    assert [f(2.0) for f in functions] == [4, 8, 12, 5]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print([float(pool.apply(f, [3.0])) for f in functions], pool.apply(Holder.method, [0, 1.0]))
    print([float(y) for y in joblib.Parallel(2)(joblib.delayed(f)(3.0) for f in functions)])
"""


def test_multiprocessing_and_joblib(tmp_path, run_python):
    (tmp_path / "script.py").write_text(SCRIPT)
    expected = ["[6.0, 27.0, 27.0, 7.0] -1.0", "[6.0, 27.0, 27.0, 7.0]"]
    assert run_python("script.py").splitlines() == expected


def test_the_copy_keeps_its_settings_and_has_its_own_weights(backend):
    model, x = nn.Linear(2, 1), np.ones(2, "f")
    for f, dumps in (model, pickle.dumps), (lambda x: model(x), cloudpickle.dumps):
        compiled = ag.jit(f, backend)
        before = compiled(x).item()
        twin = pickle.loads(dumps(compiled))
        with ag.no_grad():
            model.bias += 1
        assert (twin(x).item(), twin.backend) == (before, backend)
        assert copy.copy(compiled)(x).item() == compiled(x).item() != before
