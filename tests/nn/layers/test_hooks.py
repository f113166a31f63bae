import copy
import logging
import pickle
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
import optim

X = np.array([[1.0, -2.0], [0.5, 3.0], [-1.0, 0.0], [2.0, 2.0]], np.float32)


def network():
    ag.seed(0)
    return nn.Sequential(nn.Linear(2, 3), np.tanh, nn.Linear(3, 1))


def doubled(module, args, output):
    return 2 * output


def test_hooks_run_in_order_and_replace_inputs_and_outputs():
    layer, seen = nn.Identity(), []
    layer.register_forward_hook(doubled)
    layer.register_forward_hook(lambda module, args, y: seen.append((module, args, y)))
    layer.register_forward_hook(lambda module, args, y: y + 1, prepend=True)
    handle = layer.register_forward_pre_hook(lambda module, args: 10 * args[0])
    assert layer(1) == 22 and seen == [(layer, (10,), 22)]
    handle.remove(), handle.remove()
    assert layer(1) == 4 and layer.forward(1) == 1


def test_hooks_with_keywords():
    layer = nn.Identity()
    layer.register_forward_pre_hook(lambda m, args, kw: ((), {"x": kw["y"]}), with_kwargs=True)
    layer.register_forward_hook(lambda m, args, kw, y: (args, kw, y), with_kwargs=True)
    assert layer(y=3) == ((), {"x": 3}, 3)
    layer.register_forward_pre_hook(lambda *_: 1, with_kwargs=True)
    with pytest.raises(TypeError, match="the pair"):
        layer(y=3)


def test_a_hook_may_remove_itself_and_leaves_no_trace():
    layer = nn.Identity()
    handle = layer.register_forward_hook(lambda *_: handle.remove() or 5)
    assert [layer(1), layer(1), vars(layer)] == [5, 1, {}]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_hooks_and_handles_of_its_own(duplicate):
    layer = nn.Identity()
    layer.handle = layer.register_forward_hook(doubled)
    twin = duplicate(layer)
    assert twin(1) == 2
    twin.handle.remove()
    assert (twin(1), layer(1)) == (1, 2)


def test_a_module_as_a_hook_is_no_child():
    layer, hook = nn.ReLU(), nn.Linear(1, 1)
    layer.register_forward_hook(hook)
    assert list(layer.parameters()) == []


def test_a_hook_that_could_never_run_is_refused():
    class Called(nn.Module):
        def __call__(self, x):
            return x

    with pytest.raises(TypeError, match="Rename"):
        Called().register_forward_hook(doubled)
    with pytest.raises(TypeError, match="a function"):
        nn.ReLU().register_forward_hook(None)


@pytest.mark.parametrize("index", [0, 1, 2])
def test_a_compiled_function_follows_hooks(index):
    model = network()
    gradient = ag.grad(lambda x: model(x).sum())
    model.requires_grad_(False)
    compiled, plain = ag.jit(gradient, "numpy"), gradient(X)
    for _ in range(3):
        assert_allclose(compiled(X), plain, rtol=1e-5)
    with warnings.catch_warnings(action="error"), model[index].register_forward_hook(doubled):
        assert not np.allclose(gradient(X), plain)
        assert_allclose(compiled(X), gradient(X), rtol=1e-5)
    assert_allclose(compiled(X), plain, rtol=1e-5)


def test_a_hook_that_writes_into_tensors_is_compiled():
    model, kept = network(), ag.tensor(np.zeros((4, 3), np.float32))
    model[0].register_buffer("total", 0.0)

    def keep(module, args, output):
        kept[...] = output.detach()
        module.total = module.total + 1

    model[0].register_forward_hook(keep)
    compiled = ag.jit(model, "numpy")
    for x in X, 2 * X, 3 * X:
        compiled(x)
        assert_allclose(kept, model[0].forward(x).numpy(), rtol=1e-6)
    assert (model[0].total.item(), compiled.backend) == (3, "numpy")


def test_a_hook_that_calls_layers_is_compiled():
    model, norm, cell = network(), nn.BatchNorm1d(3), nn.GRU(3, 3)
    extra = nn.Sequential(nn.Dropout(0.0), nn.TransformerEncoderLayer(3, 1, 4, 0.0))
    model[0].register_forward_hook(lambda module, args, y: y + extra(cell(norm(y))[0]))
    compiled = ag.jit(model, "numpy")
    with warnings.catch_warnings(action="error"):
        assert_allclose(compiled(X).numpy(), model(X).numpy(), rtol=1e-5)
    assert (compiled.backend, norm.num_batches_tracked.item()) == ("numpy", 2)


def test_a_hook_whose_store_is_made_inside_the_function_is_compiled():
    model = network()

    @ag.jit(backend="numpy")
    def hidden(x):
        found = []
        with model[1].register_forward_hook(lambda module, args, y: found.append(y)):
            model(x)
        return found[0]

    with warnings.catch_warnings(action="error"):
        for x in X, 2 * X:
            assert_allclose(hidden(x).numpy(), model[:2](x).numpy(), rtol=1e-6)
    assert hidden.backend == "numpy"


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        (lambda seen, y: seen.append(y), "changes"),
        (lambda seen, y: seen.append(y.detach().sum().item()), "reads a value"),
        (lambda seen, y: seen.append(f"{y.sum():.4f}"), "changes"),
        (lambda seen, y: seen.append(y.shape), "changes"),
    ],
)
@pytest.mark.parametrize("calls_before", [0, 3])
def test_a_hook_that_stores_sees_every_call(note, cause, calls_before):
    model, seen, expected = network(), [], []
    compiled = ag.jit(lambda x: model(x), "numpy")
    for _ in range(calls_before):
        compiled(X)
    with model[0].register_forward_hook(lambda module, args, y: note(seen, y)):
        with pytest.warns(RuntimeWarning, match=f"eagerly.*hook of Linear {cause}") as caught:
            for x in X, 2 * X, 3 * X:
                compiled(x)
                note(expected, model[0].forward(x))
        assert repr(seen) == repr(expected) and len(caught) == 1
    compiled(X)
    assert (compiled.backend, len(seen)) == ("numpy", 3)


def test_hooks_that_count_print_and_log_see_every_call(capsys, caplog):
    count, counts = 0, np.zeros(1)

    def counting(*_):
        nonlocal count
        count += 1

    def counting_in_an_array(*_):
        counts[0] += 1

    def on_the_module(module, args, y):
        module.last = y

    logger = logging.getLogger("hooks")
    for hook in (
        *(counting, counting_in_an_array, lambda *_: print("ran"), lambda *_: logger.error("ran")),
        lambda *_: sys.stdout.write("ran\n") and None,
        on_the_module,
    ):
        model = network()
        model.register_forward_hook(hook)
        compiled = ag.jit(model, "numpy")
        with pytest.warns(RuntimeWarning, match="runs eagerly"):
            results = [compiled(n * X) for n in range(3)]
    assert (count, counts[0], capsys.readouterr().out) == (3, 3, "ran\n" * 6)
    assert len(caplog.records) == 3 + 1  # a log cannot be taken back after the trace
    assert model.last is results[-1]


def test_an_error_in_a_hook_is_raised_as_it_is():
    model = network()
    model.register_forward_hook(lambda *_: {}["absent"])
    with pytest.raises(KeyError, match="absent"):
        ag.jit(model, "numpy")(X)


def test_fit_follows_hooks():
    def run(compiled):
        model, seen = network(), []
        opt = optim.SGD(model.parameters(), 0.05)

        def fit():
            options = {"epochs": 2, "batch_size": 2, "shuffle": False, "compiled": compiled}
            history = nn.fit(model, nn.mse_loss, opt, (X, X[:, :1]), **options)
            return history.backend == "eager", history.train_loss

        runs = [fit()]
        with model[1].register_forward_hook(doubled):
            runs.append(fit())
        with model.register_forward_hook(lambda m, args, y: seen.append(y.detach().sum().item())):
            runs.append(fit())
        return [*zip(*runs, fit(), strict=True), seen]

    with pytest.warns(RuntimeWarning, match="forward hook"):
        were_eager, losses, seen = run(True)
    assert were_eager == (False, False, True, False) and len(seen) >= 4
    for found, expected in zip((losses, seen), run(False)[1:], strict=True):
        assert_allclose(found, expected, rtol=1e-4)


def test_a_loop_applies_a_hook_to_each_step_or_warns():
    layer = nn.Identity()

    def run():
        return ag.scan(lambda h, _: (layer(h), None), 1.0, length=3)[0]

    with warnings.catch_warnings(action="error"), layer.register_forward_hook(doubled):
        assert run() == 8
    shapes = []
    layer.register_forward_hook(lambda module, args, y: shapes.append(y.shape))
    with pytest.warns(RuntimeWarning, match="inside ag.scan it runs only while"):
        run()


def test_a_module_may_keep_hooks_of_its_own_under_pytorchs_name():
    class Own(nn.Module):
        def __init__(self):
            self._forward_hooks = [np.negative]

        def forward(self, x):
            return self._forward_hooks[0](x)

    assert Own()(2) == -2
