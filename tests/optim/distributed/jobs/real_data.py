"""Batch norm, padding, streams and parameter groups on several ranks."""

import copy
import functools

import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from .common import assert_same_weights, both, classes, everyone, fit_both, main, network, raises


def normed(seed):
    ag.seed(seed)
    first, last = nn.Linear(4, 5, dtype=float), nn.Linear(5, 3, dtype=float)
    norms = [nn.BatchNorm1d(5, dtype=float), nn.BatchNorm1d(5, affine=False, dtype=float)]
    return nn.Sequential(first, norms[0], nn.Tanh(), norms[1], last)


def figures(model):
    return np.concatenate([buffer.numpy().ravel() for buffer in model.buffers()])


def fit_normed(*args, **options):
    models = []
    pairs = ((models.append(model) or model, optimizer) for model, optimizer in both(normed))
    history = fit_both(*args, pairs=pairs, tolerance=1e-10, **options)
    assert_allclose(*map(figures, models), rtol=0, atol=1e-10)
    assert len(set(everyone().allgather(figures(models[1]).tobytes()))) == 1
    return history


def check_batch_norm_ends_where_one_process_does():
    options = {"validation": classes(5, seed=1), "metrics": nn.accuracy}
    assert fit_normed(classes(14), batch_size=7, compiled=True, **options).backend == "c"
    fit_normed(classes(10))  # the shards of the last batch have one row, or none
    fit_normed(classes(10), functools.partial(nn.cross_entropy, reduction="sum"))
    x, y = classes(16)
    fit_normed((x, y, np.arange(16.0) % 8 // 4), shuffle=False)  # a shard weighs nothing


def check_a_batch_of_one_row_is_refused_on_all():
    _, (model, optimizer) = both(normed)
    with raises(ValueError, "Use batch_size=9"):
        nn.fit(model, nn.cross_entropy, optimizer, classes(9), epochs=1, batch_size=8)


def check_a_hand_written_loop_averages_the_figures():
    x, y = classes(7)
    for wrap in ag.jit, lambda f: f:
        model = nn.Sequential(nn.BatchNorm1d(4, dtype=float), network())
        model = copy.deepcopy(model)
        optimizer = optim.DataParallel(optim.SGD(model.parameters(), 0.1))

        @wrap
        def step(x, y, weight, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            nn.cross_entropy(model(x), y).backward()
            optimizer.average_gradients(weight)
            optimizer.step()

        rows, weight = optimizer.shard(np.arange(7))
        step(x[rows], y[rows], weight)
        shards = np.array_split(x, optimizer.size)
        variance = sum(len(shard) / 7 * shard.var(0, ddof=1) for shard in shards)
        assert_allclose(model[0].running_mean, 0.1 * x.mean(0), rtol=1e-12)
        assert_allclose(model[0].running_var, 0.9 + 0.1 * variance, rtol=1e-12)
        assert len(set(everyone().allgather(figures(model).tobytes()))) == 1


class Flattening(nn.Module):
    def __init__(self, seed):
        self.inner = network(seed)

    def forward(self, a, b):
        return self.inner(a + b).reshape(-1, 3)


def check_padding_and_several_inputs_in_arrays_and_in_streams():
    x, y = classes(44)
    x, y = x.reshape(11, 4, 4), np.where(np.arange(44) % 7 < 3, -1, y).reshape(11, 4)
    y[:3] = -1

    def loss(output, y):
        return nn.cross_entropy(output, y.reshape(-1), ignore_index=-1)

    cuts = np.s_[:5, :4], np.s_[5:6, :2], np.s_[6:, :3]
    stream = [({"a": x[cut], "b": x[cut] ** 2}, y[cut].ravel()) for cut in cuts]
    for data in ((x, x**2), y), stream:
        options = {"validation": data, "metrics": nn.accuracy, "batch_size": 5}
        fit_both(data, loss, both(Flattening), **options)


def check_sparse_rows():
    x, y = classes(25)
    fit_both((scipy.sparse.csc_array(x * (x > 0)), y), metrics=nn.accuracy)


def check_a_stream_may_shuffle_with_ag_random():
    x, y = classes(24)

    def shuffled():
        for rows in ag.random.permutation(24).numpy().reshape(3, 8):
            yield x[rows], y[rows]

    assert fit_both(shuffled, compiled=True).backend == "c"


def check_streams_that_differ_are_refused():
    _, (model, optimizer) = both()
    fit = functools.partial(nn.fit, model, nn.cross_entropy, optimizer, epochs=1, compiled=False)
    with raises(ValueError, "differ in the values of batch 1 of data"):
        fit(iter([classes(6), classes(6, seed=optimizer.rank)]))
    with raises(ValueError, "differ in having a batch 1 of data"):
        fit(iter([classes(6)] * (1 + optimizer.rank)))
    with raises(ValueError, "cannot be shared among the ranks"):
        fit(iter([(classes(6)[0], classes(4)[1])]))


def check_parameter_groups():
    def rule(parameters):
        parameters = list(parameters)
        groups = [{"params": parameters[:1]}, {"params": parameters[1:2], "lr": 0.3}]
        return optim.SGD(groups, 0.1, momentum=0.9)

    models = []
    for model, optimizer in both(rule=rule):
        optimizer.add_param_group({"params": model[2].parameters(), "momentum": 0.5})
        schedule = optim.ExponentialLR(optimizer, 0.5)
        options = {"epochs": 2, "schedule": schedule, "shuffle": False, "compiled": False}
        nn.fit(model, nn.cross_entropy, optimizer, classes(), **options)
        assert [group["lr"] for group in optimizer.param_groups] == [0.025, 0.075, 0.025]
        models.append(model)
    assert_same_weights(*models)


if __name__ == "__main__":
    main(globals())
