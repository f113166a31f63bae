"""A small network and its training, written out in NumPy as the oracle of the state machine."""

from dataclasses import dataclass, field

import numpy as np

import autograd_core as ag

X = np.sin(np.arange(12.0) ** 2).reshape(6, 2)
Y = np.cos(np.arange(12.0)).reshape(6, 2)
BATCH = 3


def gradients(weights, is_tied, x, y, scale):
    """The mean squared error of `(tanh(x @ first.T + shift) * scale) @ last.T + bias`."""
    last = weights["first" if is_tied else "last"]
    hidden = np.tanh(x @ weights["first"].T + weights["shift"])
    error = (hidden * scale) @ last.T + weights["bias"] - y
    d_output = 2 * error / error.size
    d_inner = d_output @ last * scale * (1 - hidden**2)
    found = {"first": d_inner.T @ x, "shift": d_inner.sum(axis=0), "bias": d_output.sum(axis=0)}
    name = "first" if is_tied else "last"
    found[name] = found.get(name, 0) + d_output.T @ (hidden * scale)
    return np.mean(error**2), found


@dataclass
class Reference:
    """Everything that decides how a run goes on. A deep copy of it is a perfect checkpoint."""

    rule: str
    schedule: str
    weights: dict
    settings: dict  # whether each weight is trained, and the model's gain
    lr: float
    stream: int
    steps: int = 0
    schedule_steps: int = 0
    lowest_loss: float = np.inf
    moments: dict = field(default_factory=dict)
    losses: list = field(default_factory=list)

    def epoch(self):
        losses = []
        for start in range(0, len(X), BATCH):
            rows, scale = slice(start, start + BATCH), self.settings["gain"] * self.noise()
            is_tied = "last" not in self.weights
            loss, found = gradients(self.weights, is_tied, X[rows], Y[rows], scale)
            for name, gradient in found.items():
                if self.settings[name]:
                    self.weights[name] = self.weights[name] - self.lr * self.step(name, gradient)
            self.steps += 1
            losses.append(loss)
        self.losses.append(np.mean(losses))
        self.step_schedule(self.losses[-1])

    def noise(self):
        """Draws from its own place in the stream, and leaves the library's place as it was."""
        theirs = ag.random.get_state()
        ag.random.set_state(self.stream)
        noise = ag.random.uniform(0.5, 1.5, (BATCH, 2), dtype=np.float64).numpy()
        self.stream = ag.random.get_state()
        ag.random.set_state(theirs)
        return noise

    def step(self, name, g):
        count, mean, square = self.moments.get(name, (0, 0, 0))
        weight, count = self.weights[name], count + 1
        if self.rule == "SGD":
            step = mean = 0.9 * mean + g + 0.1 * weight
        elif self.rule == "RMSprop":
            square = 0.9 * square + 0.1 * g**2
            step = g / (np.sqrt(square) + 1e-3)
        else:
            g = g + 0.1 * weight * (self.rule == "Adam")
            mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
            step = mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-3)
            step = step + 0.1 * weight * (self.rule == "AdamW")
        self.moments[name] = count, mean, square
        return step

    def step_schedule(self, loss):
        self.schedule_steps += 1
        is_better = loss < self.lowest_loss * (1 - 1e-4)
        self.lowest_loss = loss if is_better else self.lowest_loss
        lowers = {
            "step": self.schedule_steps % 2 == 0,
            "exponential": True,
            "plateau": not is_better,
        }
        if lowers.get(self.schedule):
            self.lr *= 0.8
