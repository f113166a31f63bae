"""`nn.fit` on several ranks ends where it does on one."""

import ctypes
import functools
import mmap
import warnings

import numpy as np

import autograd_core as ag
import nn
import optim

from .common import both, classes, everyone, fit_both, main, network, raises, weights


def check_compiled_with_uneven_shards_and_a_last_batch_of_one_row():
    pairs = both(rule=lambda parameters: optim.Adam(parameters, 0.05))
    history = fit_both(classes(22), pairs=pairs, batch_size=7, max_grad_norm=0.3, compiled=True)
    assert history.backend == "c"


def check_a_later_fit_compiles_nothing():
    _, (model, optimizer) = both()
    for _ in range(2):
        nn.fit(model, nn.cross_entropy, optimizer, classes(18), epochs=2, batch_size=6)
    assert optimizer.compiled_steps[0].training._step._compilations == 1


def check_an_optimizer_for_another_model_is_refused():
    _, (_, optimizer) = both()
    for compiled in True, False:
        with raises(ValueError, "none of the optimizer's parameters"):
            nn.fit(network(), nn.cross_entropy, optimizer, classes(), epochs=1, compiled=compiled)


def check_a_model_that_cannot_be_traced():
    class Branching(nn.Module):
        def forward(self, x):
            return x if float(x.sum()) < np.inf else 0 * x

    def build(seed):
        return nn.Sequential(Branching(), network(seed))

    with warnings.catch_warnings(record=True, action="always") as notes:
        assert fit_both(pairs=both(build), compiled=True).backend == "eager"
    assert len(notes) == (everyone().rank == 0)


def check_every_rule():
    for rule in optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop:
        fit_both(pairs=both(rule=functools.partial(rule, lr=0.01, weight_decay=0.1)))


def check_float32():
    fit_both(pairs=both(functools.partial(network, dtype=np.float32)), tolerance=1e-5)


def check_fewer_rows_than_ranks():
    fit_both(classes(1), validation=classes(1, seed=1), metrics=nn.accuracy)
    fit_both(classes(5), batch_size=1)
    fit_both(classes(2), batch_size=None)


def check_losses_that_are_not_plain_means():
    x, y = classes(25)
    row_weights = np.arange(25.0) % 7 * (np.arange(25) >= 4)  # a whole shard weighs nothing
    by_class = functools.partial(nn.cross_entropy, weight=np.array([1.0, 5.0, 0.2]))
    fit_both((x, y, row_weights), shuffle=False)
    fit_both(loss=by_class)
    fit_both((x, y, row_weights), by_class)
    fit_both(loss=functools.partial(nn.cross_entropy, reduction="sum"))


def check_the_validation_loss_is_that_of_all_the_rows():
    x, y = classes(23)
    for options in {}, {"label_smoothing": 0.1}, {"reduction": "sum"}:
        loss = functools.partial(nn.cross_entropy, weight=np.array([1.0, 5.0, 0.0]), **options)
        _, (model, optimizer) = both()
        settings = {"epochs": 1, "batch_size": 2, "validation": (x, y), "compiled": False}
        history = nn.fit(model, loss, optimizer, (x, y), **settings)
        np.testing.assert_allclose(history.val_loss, loss(model(x), y).item(), rtol=1e-12)


def check_a_missing_target_of_weight_0():
    x, known = classes(20)[0], np.arange(20) % 3
    fit_both((x, np.where(known[:, None], x[:, :3], np.nan), known), nn.mse_loss)


def check_a_loss_that_cannot_be_sharded_draws_one_warning():
    _, (model, optimizer) = both()
    with warnings.catch_warnings(record=True, action="always") as notes:
        loss = lambda output, y: nn.cross_entropy(output, y, reduction="none").sum() ** 0.5  # noqa: E731
        nn.fit(model, loss, optimizer, classes(), epochs=1, compiled=False)
    assert ["neither a mean" in str(note.message) for note in notes] == [True] * (
        not optimizer.rank
    )


def check_a_loss_that_treats_rare_rows_apart_draws_the_warning():
    def loss(output, y):
        weight = np.where(y == 1, 50.0, 1.0)
        return (nn.cross_entropy(output, y, reduction="none") * weight).sum() / weight.sum()

    _, (model, optimizer) = both()
    x, y = classes(400)[0], np.arange(400) % 2 * 2
    y[37] = 1
    with warnings.catch_warnings(record=True, action="always") as notes:
        nn.fit(model, loss, optimizer, (x, y), epochs=0, compiled=False)
    assert len(notes) == (optimizer.rank == 0)


def check_buffers_that_drift_are_those_of_rank_0():
    class Recalling(nn.Module):
        def __init__(self):
            self.last = nn.Buffer(np.zeros(4))

        def forward(self, x):
            if self.training:
                self.last[...] = x[0]
            return x

    model, (x, y) = nn.Sequential(Recalling(), network()), classes(6)
    optimizer = optim.DataParallel(optim.SGD(model.parameters(), 0.1))
    with warnings.catch_warnings(record=True, action="always") as notes:
        nn.fit(model, nn.cross_entropy, optimizer, (x, y), epochs=2, shuffle=False, compiled=False)
    assert ["buffers" in str(note.message) for note in notes] == [True] * (not optimizer.rank)
    assert model[0].last.tolist() == x[0].tolist()


def check_schedules_that_differ_are_refused():
    _, (model, optimizer) = both()
    schedule = optim.StepLR(optimizer, 1, 0.5 if optimizer.rank else 0.9)
    with raises(ValueError, "differ in the learning rate"):
        options = {"epochs": 3, "schedule": schedule, "compiled": False}
        nn.fit(model, nn.cross_entropy, optimizer, classes(), **options)
    assert len(set(everyone().allgather(weights(model).tobytes()))) == 1


def check_spread_runs_of_different_models_are_refused():
    def build():
        model = nn.MLP([4, 5, 3], nn.ReLU if everyone().rank == 1 else nn.Tanh)
        return model, nn.cross_entropy, optim.Adam(model.parameters())

    with raises(ValueError, "Tanh() on rank 0, but ReLU() on rank 1"):
        nn.best_of(2, build, classes(), epochs=1, spread=True)


def check_frozen_weights_come_from_rank_0():
    fit_both(pairs=both(rule=lambda parameters: optim.SGD(list(parameters)[2:], 0.1)))


def check_validation_and_early_stopping():
    options = {"validation": classes(11, seed=1), "patience": 2, "metrics": nn.accuracy}
    assert fit_both(epochs=100, **options).stopped_by == "patience"


def check_one_rank_can_stop_all():
    _, (model, optimizer) = both()

    def stop(history):
        return optimizer.rank == 1 and history.epochs == 2

    options = {"epochs": 9, "callbacks": stop, "compiled": False}
    assert nn.fit(model, nn.cross_entropy, optimizer, classes(), **options).epochs == 2


def check_divergence_in_one_shard_raises_on_all():
    _, (model, optimizer) = both()
    before, x = weights(model), classes(6)[0]
    y = np.zeros((6, 3))
    y[-1] = 1e200
    with raises(nn.DivergenceError, "epoch 1"):
        nn.fit(model, nn.mse_loss, optimizer, (x, y), epochs=2, shuffle=False, compiled=False)
    assert (weights(model) == before).all()


def check_dropout_differs_and_follows_the_seed():
    def masks():
        seen = []

        def loss(output, y):
            if model.training:
                seen.append((output.numpy() == 0).tobytes())
            return nn.mse_loss(output, y)

        ag.seed(0)
        model = nn.Sequential(nn.Linear(4, 64), nn.Dropout())
        optimizer = optim.DataParallel(optim.SGD(model.parameters(), 0.01))
        data = classes(6)[0], np.ones((6, 64))
        nn.fit(model, loss, optimizer, data, epochs=2, shuffle=False, compiled=False)
        return seen

    ours = masks()
    assert (
        len({mask for seen in everyone().allgather(ours) for mask in seen}) == 2 * everyone().size
    )
    assert masks() == ours


def check_only_its_own_rows_of_a_memory_map_are_read():
    """Each row fills a page, and those of the other ranks are made unreadable."""
    rank, size, columns = everyone().rank, everyone().size, mmap.PAGESIZE // 8
    x, y = np.random.default_rng(0).normal(size=(4 * size, columns)), classes(4 * size)[1]
    x.tofile(f"rows-{rank}")
    mapped = np.memmap(f"rows-{rank}", x.dtype, "r", shape=x.shape)
    for row in np.flatnonzero(np.arange(len(x)) // 2 % size != rank):
        address = ctypes.c_void_p(mapped.ctypes.data + int(row) * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    options = {"epochs": 2, "batch_size": 2 * size, "shuffle": False, "metrics": nn.accuracy}
    pairs, found = both(functools.partial(network, sizes=(columns, 3))), []
    for (model, optimizer), rows in zip(pairs, (x, mapped), strict=True):
        nn.fit(model, nn.cross_entropy, optimizer, (rows, y), compiled=rows is mapped, **options)
        found.append(weights(model))
    np.testing.assert_allclose(*found, rtol=0, atol=1e-12)


def check_bad_data_in_one_shard_is_refused_on_all():
    _, (model, optimizer) = both()
    x, y = classes(8)
    x[7, 2] = np.nan
    with raises(ValueError, "NaN in row 7, column 2"):
        nn.fit(model, nn.cross_entropy, optimizer, (x, y), epochs=1)


def check_differences_between_ranks_are_refused():
    is_odd = everyone().rank == 1
    with raises(ValueError, "(5, 4) on rank 0, but float64 of shape (6, 4) on rank 1"):
        optim.DataParallel(optim.Adam(network(sizes=(4, 5 + is_odd, 3)).parameters()))
    with raises(ValueError, "differ in the optimizer"):
        optim.DataParallel(optim.SGD(network().parameters(), 0.1 + is_odd))

    def fit(activation=nn.Tanh, data=None, epochs=1):
        model = nn.MLP([4, 5, 3], activation)
        optimizer = optim.DataParallel(optim.Adam(model.parameters()))
        nn.fit(model, nn.cross_entropy, optimizer, data or classes(), epochs=epochs)

    with raises(ValueError, "Tanh() on rank 0, but ReLU() on rank 1"):
        fit(nn.ReLU if is_odd else nn.Tanh)
    with raises(ValueError, "differ in the values of data"):
        fit(data=classes(seed=int(is_odd)))
    with raises(ValueError, "differ in epochs"):
        fit(epochs=1 + is_odd)


if __name__ == "__main__":
    main(globals())
