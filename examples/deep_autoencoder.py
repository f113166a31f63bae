"""Pretrain, unroll and fine-tune the deep autoencoders of Hinton and Salakhutdinov (2006).

digits: 784-1000-500-250-30 on MNIST. map: 784-1000-500-250-2. faces: 625-2000-1000-500-30 on
patches of the Olivetti faces (AT&T Laboratories Cambridge). Each is scored beside PCA, and
beside the same network without pretraining. --full trains digits until it passes the paper.

--checkpoint names a family of files, one for each machine and one for fine-tuning. Given the same
name, digits and map share their three lower machines.
"""

from typing import NamedTuple

import numpy as np
from _common import epochs, loaded, options, positive, print_cost
from scipy.ndimage import map_coordinates

import autograd_core as ag
import nn
import optim


class Experiment(NamedTuple):
    data: str
    sizes: tuple[int, ...]
    rbm_epochs: int
    epochs: int
    lr: float
    weight_decay: float = 0


EXPERIMENTS = {
    "digits": Experiment("mnist", (784, 1000, 500, 250, 30), 10, 25, 0.001),
    "map": Experiment("mnist", (784, 1000, 500, 250, 2), 10, 5, 0.001),
    "faces": Experiment("olivetti", (625, 2000, 1000, 500, 30), 2, 6, 0.0003),
}
FULL = EXPERIMENTS["digits"]._replace(rbm_epochs=20, epochs=40, lr=0.0015, weight_decay=0.01)


def digits(args):
    """Images to train on, to validate on and to score, a row each, and the labels of the last."""
    images, labels = loaded(nn.datasets.mnist, "train")
    images = images.reshape(-1, 784)
    count = 2000 if args.quick else 50_000
    held_out = slice(50_000, 50_000 + count // 5)
    is_test = not (args.validate or args.quick)
    x, y = loaded(nn.datasets.mnist, "test") if is_test else (images[held_out], labels[held_out])
    return images[:count], images[held_out], x.reshape(-1, 784), y


def patches(photos, each, rng, shift=0):
    """25 x 25 crops of 64 x 64 photos, turned by up to 90 degrees and shrunk 1.4 to 1.8 times."""
    steps = np.arange(-12, 13)
    grid = (steps + 1j * steps[:, None]).ravel()
    crops = []
    for photo in photos:
        scale = rng.uniform(1.4, 1.8, (each, 1))
        angle = rng.uniform(-np.pi / 2, np.pi / 2, (each, 1))
        points = grid * scale * np.exp(1j * angle) + (31.5 + 31.5j)
        if shift:
            points += rng.normal(0, shift, (each, 2)) @ [[1], [1j]]
        places = [points.imag, points.real]
        crops.append(map_coordinates(photo, places, np.float32, order=1))
    return np.concatenate(crops)


def faces(args):
    """Like `digits`: 27 people to train on, 3 to validate on, and 10 others to test on."""
    photos, person = loaded(nn.datasets.olivetti_faces)
    each = 5 if args.quick else 100
    rng = np.random.default_rng(0)
    x = patches(photos, each, rng)
    # Mirrored and shifted crops keep the network from learning its few people by heart.
    known = photos[person < 27]
    training = patches([*known, *known[:, :, ::-1]], 2 * each, rng, shift=1.5)
    person = person.repeat(each)
    held_out = (person >= 27) & (person < 30)
    scored = held_out if args.validate or args.quick else person >= 30
    mean, std = training.mean(0), training.var(0).mean() ** 0.5
    training, x = (training - mean) / std, (x - mean) / std
    return training, x[held_out], x[scored], person[scored]


def pretrained(sizes, x, units, count, file):
    """The unrolled stack. The top machine has its own file, so other codes can reuse the rest."""
    # At the paper's rate of 0.1, the second machine for faces turns all its hidden units off.
    std, lr = (0.1, 0.1) if units == "binary" else (0.01, 0.01)
    lower = nn.RBMStack(sizes[:-1], units, std=std)
    lower.pretrain(x, epochs=count, lr=lr, gaussian_lr=0.002, checkpoint=file("rbm"), progress=True)
    top = nn.RBMStack(sizes[-2:], code_units="gaussian")
    top.pretrain(
        nn.predict(lower, x), epochs=count, checkpoint=file(f"top{sizes[-1]}"), progress=True
    )
    stack = nn.RBMStack(sizes, units, "gaussian")
    for machine, trained in zip(stack, [*lower, *top], strict=True):
        machine.load_state_dict(trained.state_dict())
    return stack.unroll()


def untrained(sizes, units):
    """The same network, with Glorot's random weights for sigmoid units."""
    model = nn.RBMStack(sizes, units, "gaussian").unroll()
    for half in model:
        for layer in half:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight, gain=1 if layer is half[-1] else 4)
    return model


def redrawn(model, x, units):
    return nn.predict(nn.Sequential(model, nn.Sigmoid()) if units == "binary" else model, x)


def squared_error(images, x):
    return float(np.square(images - x).sum(1).mean())


def fine_tune(model, x, held_out, units, count, lr, decay, checkpoint):
    """The error on the held-out images at the start and after each epoch, and the back end."""
    loss = nn.binary_cross_entropy_with_logits if units == "binary" else nn.mse_loss
    opt = (optim.AdamW if decay else optim.Adam)(model.parameters(), lr, weight_decay=decay)
    errors = [squared_error(redrawn(model, held_out, units), held_out)]
    backend = "none, as the checkpoint was complete"
    for epoch in epochs(count, checkpoint, model=model, optimizer=opt, errors=errors):
        opt.lr = lr * (1 - epoch / count)
        backend = nn.fit(model, loss, opt, (x, x), epochs=1, batch_size=100, progress=False).backend
        errors.append(squared_error(redrawn(model, held_out, units), held_out))
    return errors, backend


def pca(x, scored, components):
    """The codes and reconstructions of `scored`, by the principal components of `x`."""
    mean = x.mean(0)
    axes = np.linalg.eigh((x - mean).T @ (x - mean))[1][:, ::-1][:, :components]
    codes = (scored - mean) @ axes
    return codes, codes @ axes.T + mean


def draw_reconstructions(rows, cmap, path):
    import matplotlib.pyplot as plt

    originals = rows["original"]
    side = round(originals.shape[1] ** 0.5)
    shown = np.linspace(0, len(originals) - 1, 12, dtype=int)
    figure, axes = plt.subplots(len(rows), figsize=(8, 0.65 * len(rows)), layout="constrained")
    for ax, (name, images) in zip(axes, rows.items(), strict=True):
        strip = np.hstack(images[shown].reshape(-1, side, side))
        ax.imshow(strip, cmap, vmin=originals[shown].min(), vmax=originals[shown].max())
        ax.set(xticks=[], yticks=[])
        ax.set_ylabel(name, rotation=0, ha="right", va="center")
    figure.savefig(path, dpi=90, bbox_inches="tight")


def draw_codes(codes, labels, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, len(codes), figsize=(4.5 * len(codes), 4), layout="constrained")
    for ax, (name, points) in zip(axes, codes.items(), strict=True):
        dots = ax.scatter(*points.T, c=labels, s=2, linewidths=0, cmap="tab10", vmin=-0.5, vmax=9.5)
        ax.set(title=name, xticks=[], yticks=[])
    figure.colorbar(dots, ticks=range(10), label="digit")
    figure.savefig(path, dpi=90)


def main():
    parser = options(__doc__, epochs=None, full=True)
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS, nargs="?", default="digits")
    add("--rbm-epochs", type=positive, help="for each machine; --epochs is for fine-tuning")
    add("--lr", type=float, help="of fine-tuning, at first; it falls linearly")
    add("--only", choices=["pretrained", "random"], help="train from one start and not both")
    args = parser.parse_args()
    if args.full and args.experiment != "digits":
        parser.error(f"--full is for digits. Give {args.experiment} --epochs and --rbm-epochs")
    data, sizes, rbm_epochs, count, lr, decay = FULL if args.full else EXPERIMENTS[args.experiment]
    if args.quick:
        sizes, rbm_epochs, count = (sizes[0], 128, 64, sizes[-1]), 10, 10
    rbm_epochs, count, lr = args.rbm_epochs or rbm_epochs, args.epochs or count, args.lr or lr
    load, units = (digits, "binary") if data == "mnist" else (faces, "gaussian")
    x, held_out, scored, labels = load(args)

    def file(part):
        path, run = args.checkpoint, f"{data}-full" if args.full else data
        return path and path.with_stem(f"{path.stem}-{run}-{part}")

    codes, images, curves = {}, {}, {}
    codes["PCA"], images["PCA"] = pca(x, scored, sizes[-1])
    for start in [args.only] if args.only else ["pretrained", "random"]:
        ag.seed(args.seed)
        if start == "pretrained":
            model = pretrained(sizes, x, units, rbm_epochs, file)
        else:
            model = untrained(sizes, units)
        name, saved = f"{start} start", file(f"{start}{sizes[-1]}")
        errors, backend = fine_tune(model, x, held_out, units, count, lr, decay, saved)
        print(f"{name}: validation error {errors[0]:.2f}, fine-tuned to {errors[-1]:.2f}")
        curves[name] = errors[1:]
        codes[name], images[name] = nn.predict(model[0], scored), redrawn(model, scored, units)

    split = "validation" if args.validate or args.quick else "test"
    for name, redrawing in images.items():
        print(f"{split} squared error, {name}: {squared_error(redrawing, scored):.2f}")
    print_cost(backend)

    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
        stem = args.out / f"autoencoder_{args.experiment}"
        cmap = "gray_r" if data == "mnist" else "gray"
        draw_reconstructions({"original": scored} | images, cmap, f"{stem}.png")
        curves["PCA"] = [squared_error(pca(x, held_out, sizes[-1])[1], held_out)] * count
        ax = nn.plot.learning_curves(curves, log=True, ylabel="validation squared error")
        ax.figure.savefig(f"{stem}_errors.png", dpi=80)
        if sizes[-1] == 2:
            draw_codes(codes, labels, f"{stem}_codes.png")


if __name__ == "__main__":
    main()
