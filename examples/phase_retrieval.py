"""Recover a complex image from diffraction patterns, which show only the size of its spectrum.

Each pattern is taken through a known random mask. With several of these coded patterns, gradient
descent finds the image from a random start.
"""

import numpy as np

import autograd_core as ag

SIZE, MASKS, STEPS, MOMENTUM, NOISE = 32, 16, 300, 0.9, 0.01

# The specimen: a disc that absorbs light, and a ring that only delays it.
y, x = np.meshgrid(*[np.linspace(-1, 1, SIZE)] * 2, indexing="ij")
disc, ring = np.hypot(x - 0.3, y + 0.2) < 0.4, np.abs(np.hypot(x, y) - 0.6) < 0.1
truth = (1 - 0.6 * disc) * np.exp(2j * ring)


def patterns(image, masks):
    return np.abs(np.fft.fft2(masks * image, norm="ortho"))


def misfit(image, masks, measured):
    return np.sum((patterns(image, masks) - measured) ** 2) / (2 * MASKS)


@ag.jit
def descend(start, masks, measured):
    """All the steps are one compiled loop. A complex image moves against its gradient too."""

    def step(state, _):
        image, velocity = state
        loss, gradient = ag.value_and_grad(misfit)(image, masks, measured)
        velocity = MOMENTUM * velocity - gradient
        return (image + velocity, velocity), loss

    (image, _), losses = ag.scan(step, (start, np.zeros_like(start)), length=STEPS)
    return image, losses


def experiment(seed):
    """The loss at each step, and how far the image that they end at is from the true one."""
    rng = np.random.default_rng(seed)
    masks = np.exp(2j * np.pi * rng.random((MASKS, SIZE, SIZE)))
    measured = patterns(truth, masks) + rng.normal(0, NOISE, masks.shape)
    image, losses = descend(np.exp(2j * np.pi * rng.random(truth.shape)), masks, measured)
    # No pattern changes when the whole image is turned by one phase, so that is taken out.
    image = image * np.exp(1j * np.angle(np.vdot(image, truth)))
    return losses, np.linalg.norm(image - truth) / np.linalg.norm(truth)


print(f"{MASKS} patterns of {SIZE} by {SIZE} pixels, each with noise of {NOISE}")
for seed in range(2):
    losses, error = experiment(seed)
    print(f"seed {seed}: loss from {losses[0]:.1f} to {losses[-1]:.3f}, image off by {error:.2%}")
print(f"back end: {descend.backend}")
