"""The size of the stepper's page, and the time to make it: python benchmarks/stepper.py

No peer has a stepper, so the time stands beside that of the forward and backward pass it shows.
"""

import time
from functools import partial

import models
import numpy as np

import autograd_core as ag
import nn


def network(build, **sizes):
    model, x, y = build(nn, **sizes)
    return lambda: nn.cross_entropy(model(x), y)


def loop(count, is_scan):
    w = ag.tensor(0.999, requires_grad=True, name="w")

    def run():
        if is_scan:
            return ag.scan(lambda h, _: (np.tanh(w * h + 1), None), 1.0, length=count)[0]
        h = 1.0
        for _ in range(count):
            h = np.tanh(w * h + 1)
        return h

    return run


PROGRAMS = {
    "residual": partial(network, models.residual),
    "attention": partial(network, models.attention),
    "recurrent": partial(network, models.recurrent),
    "residual, 10 times the batch": partial(network, models.residual, batch=640),
    "attention, 10 times the layers": partial(network, models.attention, layers=40),
    "Python loop of 1,000": partial(loop, 1000, False),
    "Python loop of 10,000": partial(loop, 10_000, False),
    "scan of 1,000": partial(loop, 1000, True),
    "scan of 10,000": partial(loop, 10_000, True),
}


def main():
    print("| Program | Both passes | Making the page | Size |\n|---|---|---|---|")
    for name, make in PROGRAMS.items():
        run = make()
        run().backward()  # this compiles the large layers
        start = time.perf_counter()
        loss = run()
        loss.backward()
        middle = time.perf_counter()
        size = len(ag.step_through(loss)._repr_html_().encode())
        passes, page = middle - start, time.perf_counter() - middle
        print(f"| {name} | {passes:.2f} s | {page:.1f} s | {size / 1e6:.1f} MB |", flush=True)


if __name__ == "__main__":
    main()
