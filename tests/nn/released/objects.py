"""An object of every public class of `nn` and `optim`, and a way to use each of them.

To record a release, run this file with that release on the path: `python objects.py 7e3f7c4.pickle`
"""

import importlib
import inspect
import math
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np

import autograd_core as ag
import nn
import optim

PACKAGES = ("nn", "nn.datasets", "nn.estimators", "nn.heads", "nn.init", "nn.plot", "optim")
X, Y = np.sin(np.arange(48.0)).reshape(12, 4), np.arange(12) % 2


def public_names():
    """Every public class and function, by its full name."""
    packages = map(importlib.import_module, PACKAGES)
    found = {f"{p.__name__}.{name}": getattr(p, name) for p in packages for name in p.__all__}
    return {name: x for name, x in found.items() if inspect.isclass(x) or inspect.isfunction(x)}


def build(rule=optim.Adam):
    model = nn.Linear(4, 2)
    return model, nn.cross_entropy, rule(model.parameters(), 0.1)


def layers():
    """Each layer with an input that it takes."""
    images = X.reshape(3, 1, 4, 4)
    on_rows = [
        *(nn.Linear(4, 2), nn.MaskedLinear(4, 2, np.tri(2, 4)), nn.MLP([4, 3, 2])),
        *(nn.Sigmoid(), nn.Tanh(), nn.ReLU(), nn.LeakyReLU(), nn.Softmax(), nn.Dropout()),
        *(nn.Sequential(nn.Linear(4, 2), np.tanh), nn.LayerNorm(4)),
        *(nn.RBM(4, 2), nn.RBMStack([4, 3, 2]), nn.GraphNetwork([(x, "y") for x in "abcd"])),
        *(nn.heads.Head(4, 1, 2), nn.heads.Bernoulli(4), nn.heads.Categorical(4, 2)),
        *(nn.heads.Gaussian(4), nn.heads.GaussianMixture(4)),
    ]
    on_images = [
        *(nn.Conv2d(1, 2, 3), nn.LocallyConnected2d(1, 1, 4, 3), nn.LocalContrastNorm(3)),
        *(nn.MaxPool2d(2), nn.AvgPool2d(2), nn.L2Pool2d(2), nn.Flatten()),
    ]
    pairs = [(layer, X) for layer in on_rows] + [(layer, images) for layer in on_images]
    return [*pairs, (nn.Embedding(2, 3), Y)]


def make():
    ag.seed(0)
    rules = [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop]
    rules.append(lambda parameters, lr: optim.DataParallel(optim.Adam(parameters, lr)))
    runs = [build(rule) for rule in rules]
    head = nn.heads.Categorical(4, 2)
    runs.append((head, head.loss, optim.SGD(head.parameters(), 0.1)))
    histories = [nn.fit(*run, (X, Y), epochs=2, compiled=False) for run in runs]

    optimizer = build()[2]
    schedules = [
        *(optim.StepLR(optimizer, 1), optim.MultiStepLR(optimizer, [1])),
        *(optim.ExponentialLR(optimizer, 0.5), optim.LinearLR(optimizer)),
        *(optim.CosineAnnealingLR(optimizer, 4), optim.LambdaLR(optimizer, math.cos)),
        optim.ReduceLROnPlateau(optimizer, patience=0),
    ]
    estimators = [
        kind((3,), max_iter=2, random_state=0).fit(X, Y)
        for kind in (nn.estimators.MLPClassifier, nn.estimators.MLPRegressor)
    ]
    module = nn.Module()
    module.weight, module.count = nn.Parameter([1.0]), nn.Buffer(3)
    error = nn.DivergenceError("diverged")
    error.history = histories[0]
    sets = nn.datasets
    records = [sets.Digits, sets.Drive, sets.Faces, sets.Portraits, sets.SemanticFacts]
    return {
        "names": public_names(),
        "layers": layers(),
        "runs": runs,
        "histories": histories,
        "schedules": schedules,
        "estimators": estimators,
        "module": module,
        "error": error,
        "restarts": nn.best_of(2, build, (X, Y), epochs=1, compiled=False),
        "folds": nn.cross_validate(build, (X, Y), 2, epochs=1, compiled=False),
        "checkpoint": nn.Checkpoint("run.ckpt", model=runs[0][0], optimizer=runs[0][2]),
        "road": sets.Road(),
        "records": [kind(*range(len(kind._fields))) for kind in records],
        "bases": [optim.Optimizer([module.weight], 0.1), optim.Schedule(optimizer)],
    }


def use(objects):
    """Numbers that depend on the state of each object. It writes a file in the current folder."""
    ag.seed(1)
    for schedule in objects["schedules"]:
        schedule.step(*[1.0] * schedule.needs_loss)
    objects["checkpoint"].save(3)
    return {
        "layers": [layer(x).sum().item() for layer, x in objects["layers"]],
        "runs": [
            nn.fit(*run, (X, Y), epochs=2, compiled=False).train_loss for run in objects["runs"]
        ],
        "histories": [history.train_loss for history in objects["histories"]],
        "schedules": objects["schedules"][0].get_last_lr(),
        "estimators": [each.partial_fit(X, Y).loss_ for each in objects["estimators"]],
        "module": [tensor.item() for tensor in objects["module"].state_dict().values()],
        "error": objects["error"].history.train_loss,
        "restarts": nn.predict(objects["restarts"].model, X).tolist(),
        "folds": objects["folds"].mean(),
        "checkpoint": objects["checkpoint"].resume(),
        "road": objects["road"].view().sum().item(),
        "records": [record[-1] for record in objects["records"]],
        "bases": objects["bases"][0].lr,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # two epochs are too few for the estimators to converge
    made = make()
    numbers = use(pickle.loads(pickle.dumps(made)))
    Path("run.ckpt").unlink()
    Path(sys.argv[1]).write_bytes(pickle.dumps((made, numbers)))
