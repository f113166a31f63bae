"""Training that each new job takes one epoch further. It must end as one unbroken run does."""

import contextlib
import io
import os
from unittest import mock

import nn
import optim
from nn._saving import checkpoint

from .common import assert_same_history, assert_same_weights, both, classes, everyone, main

EPOCHS = int(os.environ.get("EPOCHS", "1"))


def adam(parameters):
    return optim.Adam(parameters, 0.05)


def fit(model, optimizer, **options):
    options |= {"validation": classes(9, seed=1), "schedule": optim.StepLR(optimizer, 1, 0.5)}
    options |= {"epochs": EPOCHS, "batch_size": 7, "compiled": False}
    return nn.fit(model, nn.cross_entropy, optimizer, classes(22), **options)


def check_fit():
    pairs, printed = both(rule=adam), io.StringIO()
    alone, optimizer = next(pairs)
    expected = fit(alone, optimizer)
    model, optimizer = next(pairs)
    with (
        mock.patch.object(checkpoint, "write_arrays", wraps=checkpoint.write_arrays) as write,
        contextlib.redirect_stderr(printed),
    ):
        history = fit(model, optimizer, checkpoint="fit.ckpt", progress=True)
    assert_same_weights(alone, model)
    assert_same_history(expected, history)
    assert write.call_count == bool(printed.getvalue()) == (everyone().rank == 0)


def check_a_loop():
    (x, y), models = classes(22), []
    for model, opt in both(rule=adam):
        if models:
            epochs = nn.Checkpoint("loop.ckpt", model=model, opt=opt).epochs(EPOCHS)
        else:
            with optim.ProcessGroup.world().independent():
                opt, epochs = optim.DataParallel(opt), range(EPOCHS)
        done = []
        for epoch in epochs:
            for batch in opt.permutation(22).reshape(2, 11):
                rows, weight = opt.shard(batch)
                opt.zero_grad()
                nn.cross_entropy(model(x[rows]), y[rows]).backward()
                opt.average_gradients(weight)
                opt.step()
            done.append(epoch)
        models.append(model)
    assert done == [EPOCHS - 1]
    assert_same_weights(*models)


if __name__ == "__main__":
    main(globals())
