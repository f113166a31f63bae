"""Hand-written loops on several ranks end where they do on one."""

import copy
import pickle
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

from .common import assert_same_weights, both, classes, main, momentum, network

X, Y = classes(15)


def compare(train, pairs=None, tolerance=1e-12):
    """`train(model, optimizer)` gets a `DataParallel` of one rank, and then one of all."""
    models, results = [], []
    for model, optimizer in pairs or both():
        if not models:
            with optim.ProcessGroup.world().independent():
                optimizer = optim.DataParallel(optimizer)
        results.append(train(model, optimizer) or 0)
        models.append(model)
    assert_same_weights(*models, tolerance)
    assert_allclose(*results, rtol=tolerance)


def check_the_documented_loop():
    for backend in None, "numpy", "c":
        _documented_loop(backend)


def _documented_loop(backend):
    def train(model, opt):
        def step(x, y, weight):
            opt.zero_grad()
            loss = nn.cross_entropy(model(x), y)
            loss.backward()
            loss = opt.average_gradients(weight, loss)
            optim.clip_grad_norm(model.parameters(), 0.3)
            opt.step()
            return loss

        step, losses = ag.jit(step, backend) if backend and opt.size > 1 else step, []
        for _ in range(2):
            order = opt.permutation(len(X))
            for start in range(0, len(X), 7):
                rows, weight = opt.shard(order[start : start + 7])
                losses.append(step(X[rows], Y[rows], weight).item())
        return losses

    compare(train)


def check_an_unchanged_step_makes_one_all_reduce_and_is_traced_once():
    def train(model, opt):
        @ag.jit(backend="numpy")
        def step(x, y):
            opt.zero_grad()
            nn.cross_entropy(model(x), y).backward()
            norm = optim.clip_grad_norm(model.parameters(), 0.1)
            opt.step()
            return norm

        rows = opt.shard(np.arange(12))[0]
        all_reduce = mock.Mock(side_effect=opt.process_group._all_reduce)
        norms = [float(step(X[rows], Y[rows])) for _ in range(5)]
        assert step._compilations == 1
        with mock.patch.object(opt.process_group, "_all_reduce", all_reduce):
            step(X[rows], Y[rows])
        assert [call.args[0].ndim for call in all_reduce.call_args_list] == [1] * (opt.size > 1)
        return norms

    compare(train)


def check_gradients_add_up_over_batches():
    def train(model, opt):
        for set_to_none in False, False, True:
            for batch in np.arange(12).reshape(2, 6):
                rows = opt.shard(batch)[0]
                nn.cross_entropy(model(X[rows]), Y[rows]).backward()
                optim.clip_grad_norm(model.parameters(), 0.5)
            rows = opt.shard(np.arange(6))[0]
            nn.cross_entropy(model(X[rows]), Y[rows]).backward()
            opt.step()
            opt.zero_grad(set_to_none)

    compare(train)


def check_a_step_that_is_compiled_in_part():
    """The ranks meet new shapes, and so trace, at different times."""

    def train(model, opt):
        @ag.jit(backend="numpy")
        def gradients(x, y, weight):
            opt.zero_grad()
            nn.cross_entropy(model(x), y).backward()
            opt.average_gradients(weight)

        update = ag.jit(opt.step, "numpy")
        for turn, count in enumerate([6, 7, 8, 6, 7, 9, 6, 10]):
            rows, weight = opt.shard(np.arange(count))
            gradients(X[rows], Y[rows], weight)
            update() if turn % 3 == 1 else opt.step()

    compare(train)


def check_gradients_that_some_or_all_ranks_lack():
    for wrap in (lambda f: f), ag.jit(backend="numpy"):
        on_one, on_none = (ag.tensor(1.0, requires_grad=True) for _ in "ab")
        opt = optim.DataParallel(optim.SGD([on_one, on_none], 0.1, weight_decay=0.5))

        def step(opt=opt, on_one=on_one):
            opt.zero_grad()
            if opt.rank == 1:
                (on_one * opt.size).backward()
            opt.step()

        wrap(step)()
        assert_allclose([on_one.item(), on_none.item()], [0.85, 1.0], rtol=1e-15)


def check_mixed_dtypes():
    def build(seed):
        ag.seed(seed)
        return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3, dtype=np.float64))

    def train(model, opt):
        rows = opt.shard(np.arange(12))[0]
        nn.cross_entropy(model(X[rows]), Y[rows]).backward()
        opt.step()
        assert all(p.grad.dtype == p.dtype for p in model.parameters())

    compare(train, both(build), 1e-6)


def check_real_and_complex_weights():
    def build(seed):
        ag.seed(seed)
        return nn.Sequential(nn.Linear(4, 5, dtype=float), nn.Linear(5, 3, dtype=complex))

    def train(model, opt):
        rows = opt.shard(np.arange(12))[0]
        nn.mse_loss(model(X[rows]), 1j * X[rows, :3]).backward()
        opt.step()

    compare(train, both(build))


def check_an_optimizer_of_the_users_own():
    class Halving:
        def __init__(self, params):
            self.params, self.lr = list(params), 0.5

        def zero_grad(self):
            for parameter in self.params:
                parameter.grad = None

        def step(self):
            with ag.no_grad():
                for parameter in self.params:
                    parameter -= self.lr * parameter.grad
            self.lr /= 2

    def train(model, opt):
        return nn.fit(model, nn.cross_entropy, opt, (X, Y), epochs=3, compiled=False).train_loss

    compare(train, both(rule=Halving))


def check_a_copy_and_a_pickle_stay_in_the_job():
    for duplicate in copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair)):
        copies = []
        for model, opt in map(duplicate, both()):
            rows = opt.shard(np.arange(12))[0] if copies else np.arange(12)
            nn.cross_entropy(model(X[rows]), Y[rows]).backward()
            optim.clip_grad_norm(model.parameters(), 0.1)
            opt.step()
            copies.append(model)
        assert_same_weights(*copies)


def check_mean():
    opt = optim.DataParallel(momentum(network().parameters()))
    ranks = np.arange(opt.size)
    expected = np.average(ranks, weights=ranks + 1)
    assert_allclose(opt.mean([opt.rank, 1], weight=opt.rank + 1), [expected, 1])
    assert opt.mean(np.nan if opt.rank else 2.0, weight=float(not opt.rank)).item() == 2


def check_the_process_group():
    group = optim.DataParallel(momentum(network().parameters())).process_group
    assert group is optim.ProcessGroup.world()
    assert group.all_gather({group.rank: ()}) == [{rank: ()} for rank in range(group.size)]
    tensor = ag.tensor([float(group.rank)], requires_grad=True)
    group.broadcast([tensor], root=1)
    assert tensor.tolist() == [1.0]
    with group.shared_random():
        inside = ag.random.uniform().item()
    assert len(set(group.all_gather(inside))) == 1
    assert len(set(group.all_gather(ag.random.uniform().item()))) == group.size
    with group.independent():
        assert optim.ProcessGroup.world().size == 1


if __name__ == "__main__":
    main(globals())
