"""Restarts and folds on several ranks give what they give on one."""

import warnings

import numpy as np
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from .common import assert_same_weights, classes, everyone, main, momentum, network, raises

OPTIONS = {"epochs": 2, "batch_size": 10, "compiled": False}
builds = []


def build():
    model = nn.MLP([4, 5, 3], nn.Tanh, dtype=np.float64)
    builds.append(model)
    return model, nn.cross_entropy, momentum(list(model.parameters())[1:])  # one is not trained


def build_wrapped():
    model, loss, optimizer = build()
    return model, loss, optim.DataParallel(optimizer)


def seeded(seed, function, *arguments, **options):
    ag.seed(seed)
    builds.clear()
    return function(*arguments, **OPTIONS, **options)


def check_restarts():
    rank, winners = everyone().rank, set()
    for seed, restarts in enumerate([1] + [4] * 30):  # until a second rank has had the winner
        alone = seeded(seed, nn.best_of, restarts, build, classes(20))
        spread = seeded(seed + rank, nn.best_of, restarts, build_wrapped, classes(20), spread=True)
        assert (spread.losses, spread.histories) == (alone.losses, alone.histories)
        assert_same_weights(alone.model, spread.model, 0)
        # Each rank builds a model to compare, each run is made once, and the winner is rebuilt.
        assert everyone().allreduce(len(builds)) == restarts + 2 * everyone().size - 1
        winners.add(spread.best % everyone().size)
        if seed and len(winners) > 1:
            return
    raise AssertionError("rank 0 always wins")


def check_folds():
    options = {"stratified": True, "patience": 1, "metrics": nn.accuracy}
    alone = seeded(0, nn.cross_validate, build, classes(30), 4, **options)
    rank = everyone().rank
    spread = seeded(rank, nn.cross_validate, build, classes(30), 4, spread=True, **options)
    assert (spread.losses, spread.metrics) == (alone.losses, alone.metrics)
    assert spread.histories == alone.histories
    assert len(builds) == 1 + len(range(rank, 4, everyone().size))


def check_all_ranks_can_share_each_run_instead():
    alone, shared = (seeded(0, nn.best_of, 2, b, classes(20)) for b in (build, build_wrapped))
    assert_same_weights(alone.model, shared.model)
    alone, shared = (seeded(0, nn.cross_validate, b, classes(), 2) for b in (build, build_wrapped))
    assert_allclose(shared.losses, alone.losses, rtol=1e-12)


def check_restarts_that_diverge():
    def restarts(scale):
        def line():
            model = network(sizes=(4, 1))
            return model, lambda *pair: scale * nn.mse_loss(*pair), momentum(model.parameters())

        x = classes()[0]
        return nn.best_of(everyone().size, line, (x, x[:, :1]), spread=True, **OPTIONS)

    rank = everyone().rank
    with warnings.catch_warnings(record=True, action="always") as notes:
        assert restarts(1e200 if rank == 1 else 1).losses[1] == np.inf
    assert ["passes over restart 1" in str(note.message) for note in notes] == [True] * (not rank)
    with raises(nn.DivergenceError, "diverged"):
        restarts(1e200)


def check_differences_between_ranks_are_refused():
    rank = everyone().rank
    with raises(ValueError, "differ in the values of data"):
        nn.best_of(2, build, classes(seed=rank), spread=True, **OPTIONS)
    with raises(ValueError, "differ in the folds"):
        nn.cross_validate(build, classes(), [([9], [rank])], spread=True, **OPTIONS)


if __name__ == "__main__":
    main(globals())
