"""Learn features without labels, and look for a face detector among them (Le et al., 2012).

Faces and distractors are shifted, scaled and turned, so that no template finds the faces. Three
stages of local filtering, L2 pooling and local contrast normalisation are trained in turn by
reconstruction ICA. Labels then choose one unit and its threshold, which are scored on other people
and other scenery. Start it with `mpiexec -n 2 python` to share each batch between two processes.
It needs the `demo` and `plot` extras, and `mpi` for several processes.

--epochs is for the first stage; the others take a third as many. --checkpoint names a family of
files, one for each stage.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import _common
import _posed_faces as task
import numpy as np
from _posed_faces import SIZE

import autograd_core as ag
import nn
import optim

FACES_WHEN_TRAINING, FACES_WHEN_SCORING = 0.2, 0.35
SPARSITY = 2**0.5  # the paper's lambda, for inputs of variance 1


class Stage(nn.Module):
    """Each unit pools two filters that share a window, and so can ignore where an edge falls."""

    def __init__(self, in_maps, maps, size, window, stride=1, padding=0, floor=1):
        self.filters = nn.LocallyConnected2d(
            in_maps, 2 * maps, size, window, stride, padding, False
        )
        self.pool = nn.L2Pool2d((2, 1), eps=0.01)
        self.normalise = nn.LocalContrastNorm(1, floor=floor)

    def pooled(self, x):
        h = self.filters(x)
        count, filters, *places = h.shape
        return self.pool(h.reshape(count, 1, filters, -1)).reshape(count, -1, *places)

    def forward(self, x):
        return self.normalise(self.pooled(x))

    def cost(self, x):
        """Reconstruction ICA, for each image: keep each window, with few pooled units active."""
        return self.filters.reconstruction_error(x) + SPARSITY * self.pooled(x).sum((1, 2, 3))


def network():
    return nn.Sequential(
        Stage(1, 16, SIZE, window=8, stride=2, floor=0.01),
        Stage(16, 16, 9, window=7),
        # With more maps, each pose gets its own unit. With a low floor, a faint face is a full one.
        Stage(16, 8, 3, window=3, padding=1, floor=10),
    )


def train(model, x, epochs, checkpoint=None, progress=False):
    """Fit each stage to the output of those below. Gives the last one's history and optimizer."""
    for depth, stage in enumerate(model, 1):
        count = epochs if depth == 1 else max(1, epochs // 3)
        opt = optim.DataParallel(optim.Adam(stage.parameters(), lr=0.01))
        if progress and opt.rank == 0:
            print(f"stage {depth} of {len(model)}", file=sys.stderr)
        history = nn.fit(
            stage.cost,
            lambda costs, _: costs.mean(),
            opt,
            (x, x),
            epochs=count,
            batch_size=100,
            schedule=optim.CosineAnnealingLR(opt, count),
            checkpoint=checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-stage{depth}"),
            progress=progress or None,
        )
        x = nn.predict(stage, x)
    return history, opt


def centred(images):
    """A row for each image. Grey levels are uniform from 0 to 1, so this gives variance 1."""
    return (images.reshape(len(images), -1) - 0.5) * 12**0.5


def whitening(images):
    """A function that removes the correlations between pixels that these images have (ZCA)."""
    variances, axes = np.linalg.eigh(np.cov(centred(images).T))
    matrix = (axes / np.sqrt(variances + 0.1) @ axes.T).astype(np.float32)

    def whitened(images):
        rows = centred(images) @ matrix
        return (rows / rows.std(axis=1, keepdims=True)).reshape(-1, 1, SIZE, SIZE)

    return whitened


def matching(templates, whitened):
    """A baseline with no learning: the dot products with each template, as it is and whitened."""

    def forms(images):
        return centred(images), whitened(images).reshape(len(images), -1)

    known = forms(templates)
    return lambda images: np.hstack([x @ t.T for x, t in zip(forms(images), known, strict=True)])


def best_unit(responses, is_face):
    """The column, and the threshold above which it says "face", that are right most often."""
    order = np.argsort(-responses, axis=0)
    ranked = np.take_along_axis(responses, order, axis=0)
    gains = np.where(is_face, 1, -1)[order].cumsum(axis=0)[:-1]
    gains[ranked[:-1] == ranked[1:]] = -len(order)  # no threshold parts equal responses
    last, unit = np.unravel_index(gains.argmax(), gains.shape)
    return unit, ranked[last + 1, unit]


class Detector(NamedTuple):
    units: Callable  # from images to responses, with a column for each unit
    unit: int
    threshold: float

    @classmethod
    def chosen(cls, units, images, is_face):
        return cls(units, *best_unit(units(images), is_face))

    def response(self, images):
        return self.units(images)[:, self.unit]

    def scores(self, images, is_face):
        """The accuracy, and how often it fires for faces that are upright and upside down.

        The latter have the same grey levels and textures.
        """
        fires = self.response(images) > self.threshold
        inverted = self.response(images[is_face, ::-1]) > self.threshold
        return np.mean(fires == is_face), fires[is_face].mean(), inverted.mean()


def stage_units(stages, whitened):
    return lambda images: nn.predict(stages, whitened(images)).reshape(len(images), -1)


def optimal_stimulus(response, starts=8, steps=200):
    """The input of length 1 with the highest response: projected gradient ascent from noise."""

    def on_sphere(x):
        return x / np.sqrt(np.square(x).sum((1, 2, 3), keepdims=True) + 1e-20)

    @ag.jit
    def climb(x, step):
        return on_sphere(x + step * on_sphere(ag.grad(lambda x: response(x).sum())(x))).detach()

    x = on_sphere(ag.random.normal(size=(starts, 1, SIZE, SIZE), dtype=np.float32))
    for step in np.geomspace(0.3, 0.003, steps, dtype=np.float32):
        x = climb(x, np.asarray(step))
    return x.numpy()[nn.predict(response, x).argmax(), 0]


def stimuli_figure(model, detectors, images, whitened):
    """For the chosen unit of each stage, a row: its optimal stimulus and its ten top images."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 0.4 + 0.85 * len(detectors)), layout="constrained")
    axes = figure.subplots(len(detectors), 2, width_ratios=(1, 10), squeeze=False)
    for (depth, detector), (left, right) in zip(detectors.items(), axes, strict=True):

        def response(x, stages=model[:depth], unit=detector.unit):
            return stages(SIZE * x).reshape(len(x), -1)[:, unit]  # an input's length is SIZE

        top = images[np.argsort(-detector.response(images))[:10]]
        stimulus = optimal_stimulus(response)
        # L2 pooling cannot tell a picture from its negative: show the one nearer the top images.
        stimulus = stimulus * np.copysign(
            1 / np.abs(stimulus).max(), np.sum(stimulus * whitened(top))
        )
        left.imshow(stimulus, "gray", vmin=-1, vmax=1, interpolation="nearest")
        right.imshow(np.hstack(top), "gray", interpolation="nearest")
        left.set(xticks=[], yticks=[], ylabel=f"stage {depth}")
        right.set(xticks=[], yticks=[])
    axes[0, 0].set_title("optimal\nstimulus", size=10)
    axes[0, 1].set_title("top held-out images (faces: AT&T Laboratories Cambridge)", size=10)
    return figure


def invariance_figure(detectors, faces, distractors):
    """For each detector, a row: its response to the same faces as their pose changes."""
    from matplotlib.figure import Figure

    changes = {
        "right": ("shift to the right, pixels", 0, task.SHIFT),
        "down": ("shift down, pixels", 0, task.SHIFT),
        "scale": ("scale", 1, task.SCALE),
        "angle": ("rotation, degrees", 0, task.ANGLE),
    }
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    axes = figure.subplots(len(detectors), len(changes), sharex="col", sharey=True)
    for column, (change, (label, rest, most)) in zip(axes.T, changes.items(), strict=True):
        amounts = rest + most * np.linspace(-2, 2, 17)
        images = [np.array([task.posed(face, **{change: a}) for face in faces]) for a in amounts]
        for ax, (name, detector) in zip(column, detectors.items(), strict=True):
            others = detector.response(distractors)
            responses = (np.array([*map(detector.response, images)]) - others.mean()) / others.std()
            threshold = (detector.threshold - others.mean()) / others.std()
            low, middle, high = np.percentile(responses, (25, 50, 75), axis=1)
            ax.axvspan(rest - most, rest + most, color="0.92", label="poses in the task")
            ax.plot(amounts, middle, label="median face")
            ax.fill_between(amounts, low, high, alpha=0.25, label="middle half of the faces")
            ax.axhline(threshold, color="k", linestyle="--", linewidth=1, label="threshold")
            ax.set(xlabel=label, ylabel=name)
            ax.label_outer()
    figure.supylabel("standard deviations above the distractors", size=10)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def main():
    parser = _common.options(__doc__, epochs=None, full=True)
    parser.add_argument("--no-faces", action="store_true", help="a control: train on scenery only")
    args = parser.parse_args()
    validating = args.validate or args.quick
    count, labelled, epochs = (60_000, 4000, 12) if args.full else (20_000, 2000, 12)
    if args.quick:
        count, labelled, epochs = 2000, 400, 3

    rng, splits = np.random.default_rng(0), task.sources()  # the same for each seed and rank
    images = task.sample(splits[0], count, 0 if args.no_faces else FACES_WHEN_TRAINING, rng)[0]
    whitened = whitening(images)

    ag.seed(args.seed)
    model, untrained = network(), network()
    untrained.load_state_dict(model.state_dict())
    run = "-full" * args.full + "-no-faces" * args.no_faces  # each has other images to learn from
    checkpoint = args.checkpoint and args.checkpoint.with_stem(args.checkpoint.stem + run)
    history, opt = train(model, whitened(images), args.epochs or epochs, checkpoint, args.full)
    if opt.rank != 0:
        return

    rng = np.random.default_rng(1)  # so that --no-faces is scored on the same images
    sources = splits[:2] if validating else splits[1:]
    choosing, scoring = (task.sample(s, labelled, FACES_WHEN_SCORING, rng) for s in sources)

    def report(name, units):
        detector = Detector.chosen(units, *choosing)
        print(f"{name:26}" + "".join(f"{score:13.1%}" for score in detector.scores(*scoring)))
        return detector

    print(f"ranks: {opt.size}\ntraining cost: {history.train_loss[-1]:.4f}")
    print(f"{'validation' if validating else 'test':26}     accuracy  faces found  upside down")
    print(f"{'always say no':26}{1 - scoring[1].mean():13.1%}")
    mean_face = task.posed(np.mean(task.face_crops(splits[0], 500, rng), axis=0))
    templates = np.concatenate([[mean_face], images[:: count // (labelled // 2)]])
    template = report("best template", matching(templates, whitened))
    trained = {}
    for depth in (1, 2, 3):
        report(f"stage {depth}, untrained", stage_units(untrained[:depth], whitened))
        trained[depth] = report(f"stage {depth}, trained", stage_units(model[:depth], whitened))
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        figure = stimuli_figure(model, trained, scoring[0], whitened)
        figure.savefig(args.out / "le_features.png", dpi=90)
        pair = {"best unit of stage 3": trained[3], "best template": template}
        faces, distractors = task.face_crops(sources[1], 80, rng), scoring[0][~scoring[1]]
        invariance_figure(pair, faces, distractors).savefig(args.out / "le_invariance.png", dpi=90)
    _common.print_cost(history.backend)


if __name__ == "__main__":
    main()
