import numpy as np
import pytest

import autograd_core as ag
import nn
import optim


class Tree(nn.Module):
    def __init__(self):
        self.gain, self.count = nn.Parameter(1.0), nn.Buffer(0)
        self.first = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
        self.again, self.rest = self.first, [nn.ReLU()]
        self.rest[0].owner = self


def test_children_buffers_and_own_parameters():
    tree = Tree()
    assert list(tree.named_children()) == [("first", tree.first), ("rest.0", tree.rest[0])]
    assert list(tree.first.children()) == list(tree.first)
    figures = [f"first.1.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")]
    assert list(dict(tree.named_buffers())) == ["count", *figures]
    assert list(dict(tree.named_parameters(recurse=False))) == ["gain"]
    assert [len(list(x)) for x in (tree.parameters(False), tree.buffers(False))] == [1, 1]
    assert tree.get_submodule("again.1") is tree.first[1]
    with pytest.raises(AttributeError, match="no module 'gain'"):
        tree.get_submodule("gain")


def test_apply_visits_children_first_and_once():
    tree, seen = Tree(), []
    assert tree.apply(seen.append) is tree
    assert seen == [*tree.first, tree.first, tree.rest[0], tree]


@pytest.mark.parametrize("how", ["eager", "jit", "fit"])
def test_frozen_layers_stay_as_they_are(how):
    model, x = nn.MLP([2, 3, 1]), np.eye(2, dtype=np.float32)
    opt = optim.AdamW(model.parameters(), 0.1, weight_decay=0.5)

    def step():
        opt.zero_grad()
        nn.mse_loss(model(x), x[:, :1]).backward()
        opt.step()

    def fit():
        nn.fit(model, nn.mse_loss, opt, (x, x[:, :1]), epochs=2)

    run = {"eager": step, "jit": ag.jit(step), "fit": fit}[how]
    for is_trained in True, False, True:
        assert model[0].requires_grad_(is_trained) is model[0]
        before = model.state_dict()
        run(), run(), run()
        moved = [bool((x != before[key]).any()) for key, x in model.state_dict().items()]
        assert moved == [is_trained, is_trained, True, True]


@pytest.mark.parametrize("kind", [nn.ModuleList, lambda layers: nn.Sequential(*layers)])
def test_layers_act_as_a_list(kind):
    a, b, c, d = (nn.Linear(1, 1, bias=False) for _ in range(4))
    layers = kind(iter([a]))
    layers.append(b).extend(x for x in [c]).insert(-1, d)
    assert list(layers) == [a, b, d, c] and list(reversed(layers)) == [c, d, b, a]
    assert (len(layers), layers[-1], d in layers) == (4, c, True)
    assert type(layers[1::2]) is type(layers) and list(layers[1::2] + layers[:1]) == [b, c, a]
    del layers[0]
    layers[0] = a
    layers += [b]
    assert layers.pop(1) is d
    assert {key: id(p) for key, p in layers.named_parameters()} == {
        f"{i}.weight": id(layer.weight) for i, layer in enumerate([a, c, b])
    }
    for mistake in lambda: layers.extend([d, 3]), lambda: layers.extend(d), lambda: kind([nn.ReLU]):
        with pytest.raises(TypeError, match="layer"):
            mistake()
    assert len(layers) == 3


def test_a_compiled_function_follows_a_module_list():
    layers = nn.ModuleList()
    total = ag.jit(lambda x: sum((layer(x) for layer in layers[:]), x), "numpy")
    assert total(1.0) == 1
    layers.append(nn.ReLU())
    assert total(1.0) == 2
    with pytest.raises(TypeError, match="Loop over it"):
        layers(1.0)


def test_weights_load_from_tensors_that_act_as_pytorchs_do():
    class Foreign:
        """NumPy can read it only once it is detached, on the CPU and not bfloat16."""

        def __init__(self, *faults):
            self.faults = set(faults)
            self.dtype = "torch.bfloat16" if "float" in faults else "torch.float32"

        def __getattr__(self, name):
            if name not in ("detach", "cpu", "float"):
                raise AttributeError(name)
            return lambda: Foreign(*self.faults - {name})

        def __array__(self, dtype=None, copy=None):
            assert not self.faults
            return np.full((1, 1), 1.5)

    layer = nn.Linear(1, 1, bias=False)
    layer.load_state_dict({"weight": Foreign("detach", "cpu", "float")})
    assert layer.weight.item() == 1.5
