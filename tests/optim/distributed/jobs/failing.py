"""Jobs in which rank 1 goes wrong. None may hang."""

import contextlib
import os
import signal
import sys

import nn
import optim

from .common import classes, everyone, main, momentum, network

IS_AT_FAULT = "1" in (os.environ.get("PMI_RANK"), os.environ.get("PMIX_RANK"))


def fit(fault=lambda: None, data=None, **options):
    model = network()
    optimizer = optim.DataParallel(momentum(model.parameters()))
    options |= {"epochs": 10**9, "callbacks": lambda history: IS_AT_FAULT and fault()}
    nn.fit(model, nn.cross_entropy, optimizer, data or classes(6), shuffle=False, **options)


def stumble():
    raise OSError("the disk is full")


def killed():
    fit(lambda: os.kill(os.getpid(), signal.SIGKILL))


def interrupted():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    fit(lambda: signal.raise_signal(signal.SIGINT), compiled=False)


def raising_while_the_others_are_busy():
    from optim._distributed import mpi

    def build():
        return stumble() if IS_AT_FAULT else signal.pause()

    mpi._GRACE_SECONDS = 0.1
    nn.best_of(2, build, classes(), epochs=1, spread=True)


def raising():
    fit(stumble, compiled=False)


def catching():
    with contextlib.suppress(OSError):
        fit(stumble, compiled=False)
    everyone().barrier()  # which the others never reach


def bad_label():
    x, y = classes(6)
    y[-1] = 3
    fit(data=(x, y))


def leaving():
    opt = optim.DataParallel(momentum(network().parameters()))
    for _ in range(2 if IS_AT_FAULT else 3):
        opt.step()


def out_of_step():
    opt = optim.DataParallel(momentum(network().parameters()))
    opt.permutation(9) if IS_AT_FAULT else opt.step()
    opt.step()


def a_mean_on_one_rank():
    opt = optim.DataParallel(momentum(network(sizes=(4, 300, 3)).parameters()))
    for _ in range(3):
        opt.step()
        if IS_AT_FAULT:
            opt.mean(1.0)


def the_same_calls_in_another_order():
    opt = optim.DataParallel(momentum(network().parameters()))
    for call in [opt.step, lambda: opt.mean(1.0)][:: -1 if IS_AT_FAULT else 1]:
        call()


def raising_before_joining():
    stumble() if IS_AT_FAULT else fit()


def leaving_before_joining():
    sys.exit() if IS_AT_FAULT else fit()


def another_model():
    optim.DataParallel(momentum(network(sizes=(4, 5 + IS_AT_FAULT, 3)).parameters()))


if __name__ == "__main__":
    main(globals())
