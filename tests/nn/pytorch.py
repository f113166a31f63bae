"""Compares a layer with PyTorch's: keys, shapes, values, gradients and buffers, in float64.

The tests need no PyTorch. Its answers are stored beside each test file, as the shape of each array
and its dot products with two fixed random arrays. With it installed, this stores them anew:

    RECORD_PYTORCH=1 pytest tests/nn/layers
"""

import json
import os
import zlib
from pathlib import Path

import numpy as np

import autograd_core as ag
import nn


def _normal(label, shape):
    return np.random.default_rng(zlib.crc32(label.encode())).normal(size=shape)


def _leaves(result):
    if isinstance(result, tuple | list):
        return [leaf for part in result for leaf in _leaves(part)]
    return [] if result is None else [result]


def _mapped(convert, x):
    if isinstance(x, tuple):
        return tuple(_mapped(convert, part) for part in x)
    return convert(x) if isinstance(x, np.ndarray) else x


def _digest(arrays):
    return {
        key: [list(x.shape), *(float(np.sum(x * _normal(n + key, x.shape))) for n in "ab")]
        for key, x in arrays.items()
    }


def _run(module, args, kwargs, tensor, compile=lambda f: f):
    """What two calls give and leave behind. Floats in `args` get a gradient; `kwargs` get none."""
    if hasattr(module, "state_dict"):
        weights = {}
        for key, old in module.state_dict().items():
            new = _normal(key, tuple(old.shape)) / 2
            if not key.endswith("num_batches_tracked"):
                weights[key] = tensor(np.exp(new) if key.endswith("running_var") else new, False)
        module.load_state_dict(module.state_dict() | weights)
    args = _mapped(lambda x: tensor(x, x.dtype.kind == "f"), args)
    kwargs = {key: _mapped(lambda x: tensor(x, False), x) for key, x in kwargs.items()}
    leaves = {f"input {n}": x for n, x in enumerate(_leaves(args)) if hasattr(x, "grad")}
    leaves |= dict(getattr(module, "named_parameters", tuple)())

    def step():
        for leaf in leaves.values():
            leaf.grad = None
        results = _leaves(module(*args, **kwargs))
        cotangents = [tensor(_normal(str(n), tuple(y.shape)), False) for n, y in enumerate(results)]
        sum((y * g).sum() for y, g in zip(results, cotangents, strict=True)).backward()
        return results

    step = compile(step)
    step()
    arrays = {f"result {n}": y for n, y in enumerate(step())}
    arrays |= {f"grad of {key}": x.grad for key, x in leaves.items() if x.grad is not None}
    arrays |= getattr(module, "state_dict", dict)()
    return _digest({key: x.detach().numpy() for key, x in arrays.items()})


def check_like_pytorch(request, build, *args, backend=None, **kwargs):
    """`build(nn, dtype)` gives a module or a function, which is called with these arguments.

    `request` is pytest's fixture. With a `backend`, ours runs under `ag.jit`.
    """
    path = Path(request.path).with_name("pytorch") / f"{Path(request.path).stem}.json"
    stored = json.loads(path.read_text()) if path.exists() else {}
    name = request.node.name
    if os.environ.get("RECORD_PYTORCH"):
        import torch

        torch.nn.scaled_dot_product_attention = torch.nn.functional.scaled_dot_product_attention
        theirs = build(torch.nn, torch.float64)
        stored[name] = _run(theirs, args, kwargs, lambda x, g: torch.tensor(x, requires_grad=g))
        rows = (f"{json.dumps(key)}: {json.dumps(stored[key])}" for key in sorted(stored))
        path.parent.mkdir(exist_ok=True)
        path.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    found = _run(
        build(nn, np.float64),
        args,
        kwargs,
        lambda x, tracked: ag.tensor(x, requires_grad=tracked),
        lambda step: ag.jit(step, backend) if backend else step,
    )
    assert list(found) == list(stored[name])
    for key, (shape, *products) in stored[name].items():
        assert found[key][0] == shape, key
        np.testing.assert_allclose(found[key][1:], products, rtol=1e-9, atol=1e-9, err_msg=key)
