"""A pickle names the private module that defined a class or function when it was written."""

import subprocess
import sys

# Where release 7e3f7c4 defined the engine's public names.
RELEASED = {
    "_call_out": "call_out",
    "_compiler.c.export": "to_c",
    "_compiler.jit": "jit",
    "_explain.explain": "explain_nan",
    "_functions": "check_range log_softmax logsumexp relu sigmoid softmax softplus stop_gradient",
    "_labels": "cluster composite",
    "_no_grad": "no_grad",
    "_tensor": "Tensor as_tensor tensor",
    "_training": "affine softmax_loss update",
    "_transforms.custom": "custom_vjp",
    "_transforms.grad": "grad value_and_grad vjp",
    "_transforms.jacobian": "hessian jacobian",
    "_transforms.jvp": "jvp",
    "_transforms.vmap": "vmap",
    "_viz.drawing": "draw",
    "_viz.stepper": "step_through",
}
SCRIPT = """
import pickle, sys
for module, name in (argument.split(":") for argument in sys.argv[1:]):
    found = pickle.loads(f"cautograd_core.{module}\\n{name}\\n.".encode())
    assert found is getattr(sys.modules["autograd_core"], name), name
"""


def test_every_released_name_is_found_in_a_fresh_process():
    for order in (1, -1):
        names = [f"{module}:{name}" for module, names in RELEASED.items() for name in names.split()]
        subprocess.run([sys.executable, "-c", SCRIPT, *names[::order]], check=True)
