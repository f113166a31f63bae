"""Small training problems. Run as a script, it is the job that the tests kill."""

import signal
import sys

import numpy as np

import autograd_core as ag
import nn
import optim


def classes(rows=50, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, 4))
    return x, (x[:, :3] + generator.normal(size=(rows, 3))).argmax(axis=1)


def classifier(seed=0):
    if seed is not None:
        ag.seed(seed)
    model = nn.MLP([4, 5, 3], nn.Tanh, dtype=np.float64)
    return model, nn.cross_entropy, optim.SGD(model.parameters(), 0.1, momentum=0.9)


def line(lr=0.1):
    ag.seed(0)
    model = nn.Linear(4, 1, dtype=np.float64)
    return model, nn.mse_loss, optim.SGD(model.parameters(), lr, momentum=0.5)


def weights(model):
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


def long_job(path, seed=0, epochs=400, **options):
    """Uses every kind of state: Adam, a schedule, dropout, shuffling and the best weights."""
    ag.seed(seed)
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 3))
    optimizer = optim.Adam(model.parameters(), 0.01)
    history = nn.fit(
        model,
        nn.cross_entropy,
        optimizer,
        classes(48),
        epochs=epochs,
        batch_size=16,
        validation=classes(16, seed=1),
        patience=150,
        schedule=optim.StepLR(optimizer, 7, 0.95),
        metrics=nn.accuracy,
        checkpoint=path,
        **options,
    )
    return model, optimizer, history


def interrupted_job():
    """Trains for ever, inside compiled code nearly all the time, until Ctrl-C."""
    model, loss, optimizer = classifier()
    data = classes(400_000)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        nn.fit(model, loss, optimizer, data, epochs=10**9, batch_size=1, callbacks=report)
    except KeyboardInterrupt:
        print("stopped", np.isfinite(nn.predict(model, data[0][:9])).all(), model.training)
    print("again", nn.fit(model, loss, optimizer, data, epochs=1, batch_size=1).epochs)


def report(history):
    print(history.epochs, flush=True)


if __name__ == "__main__":
    long_job(sys.argv[1], callbacks=report) if sys.argv[1:] else interrupted_job()
