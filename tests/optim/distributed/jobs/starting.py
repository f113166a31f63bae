"""What a process finds when it starts, with a launcher or without."""

import os
import sys

import numpy as np
from threadpoolctl import threadpool_info

import autograd_core as ag
import nn
import optim
from autograd_core._compiler.backends.c.machine import thread_count

from .common import classes, everyone, main, momentum, network, weights


def sharing_a_machine():
    compiled_threads = thread_count()  # as if a step had been compiled before the ranks met
    opt = optim.DataParallel(momentum(network().parameters()))
    counts = compiled_threads, *(library["num_threads"] for library in threadpool_info())
    assert max(counts) <= max(1, os.cpu_count() // opt.size), counts

    everyone().barrier()  # so that all build the same library at once
    cube = ag.jit(lambda x: x**3, "c")
    assert cube(np.arange(3.0)).tolist() == [0, 1, 8]


def alone():
    found = []
    for wrap in (lambda optimizer: optimizer), optim.DataParallel:
        model = network()
        optimizer = wrap(momentum(model.parameters()))
        nn.fit(model, nn.cross_entropy, optimizer, classes(), epochs=2, compiled=False)
        found.append(weights(model).tolist())
    assert found[0] == found[1]
    assert (optimizer.rank, optimizer.size) == (0, 1)
    assert "mpi4py.MPI" not in sys.modules


def without_mpi4py():
    sys.modules["mpi4py"] = None
    alone()


if __name__ == "__main__":
    main(globals())
