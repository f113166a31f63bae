"""What the jobs share. Each rank works out by itself what one process would get, and compares."""

import sys
import warnings
from contextlib import contextmanager

import numpy as np
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from ....nn.problems import classes, weights


def main(namespace):
    """Call the functions that the command line names, or else each `check_...` in order."""
    warnings.simplefilter("error")
    for name in sys.argv[1:] or [name for name in namespace if name.startswith("check_")]:
        namespace[name]()
    sys.stdout.write("<passed>\n")


def everyone():
    """The test's own channel between the ranks."""
    from mpi4py import MPI

    return MPI.COMM_WORLD


def network(seed=0, sizes=(4, 5, 3), dtype=np.float64):
    ag.seed(seed)
    return nn.MLP(sizes, nn.Tanh, dtype=dtype)


def momentum(parameters):
    return optim.SGD(parameters, 0.1, momentum=0.9)


def both(build=network, rule=momentum):
    """`(model, optimizer)` for one process, then for all ranks. Only rank 0's seed may matter."""
    model = build(0)
    yield model, rule(model.parameters())
    model = build(everyone().rank)
    yield model, optim.DataParallel(rule(model.parameters()))


def assert_same_weights(alone, shared, tolerance=1e-12):
    assert_allclose(weights(shared), weights(alone), rtol=0, atol=tolerance)
    assert len(set(everyone().allgather(weights(shared).tobytes()))) == 1


def assert_same_history(alone, shared, tolerance=1e-12):
    assert (shared.best_epoch, shared.stopped_by) == (alone.best_epoch, alone.stopped_by)
    assert shared.to_dict().keys() == alone.to_dict().keys()
    for name, curve in alone.to_dict().items():
        assert_allclose(shared.to_dict()[name], curve, rtol=tolerance, err_msg=name)


def fit_both(data=None, loss=nn.cross_entropy, pairs=None, tolerance=1e-12, **options):
    """Fit in one process and on all ranks, check that they agree, and give the latter's history."""
    options = {"epochs": 2, "batch_size": 8, "compiled": False} | options
    models, histories = [], []
    for model, optimizer in pairs or both():
        given = options if models else options | {"compiled": False}
        histories.append(nn.fit(model, loss, optimizer, data or classes(25), **given))
        models.append(model)
    assert_same_weights(*models, tolerance)
    assert_same_history(*histories, tolerance)
    return histories[1]


@contextmanager
def raises(kind, text):
    """As pytest's, which takes each rank long to import."""
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} that says {text!r}")
