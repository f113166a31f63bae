"""What the long-running examples share: their options, data, loop over epochs and pictures."""

import argparse
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import nn


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)


def folder(text):
    if Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is a file. Name a folder")
    return Path(text)


def options(description, epochs, validate=True, full=False):
    """A parser with the options of every long run. A script may add its own."""
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--epochs", type=positive, default=epochs)
    add("--seed", type=int, default=0)
    add("--checkpoint", type=Path, help="saved after each epoch; the same command resumes from it")
    add("--out", type=folder, help="a folder for the pictures")
    if validate:
        add("--validate", action="store_true", help="score held-out data, not the test split")
    if full:
        add("--full", action="store_true", help="the long run that reaches the published figure")
    add("--quick", action="store_true", help="a run of a few seconds, to try the other options")
    return parser


def loaded(loader, *args):
    """A data set, or an exit that says how to get it."""
    try:
        return loader(*args)
    except (FileNotFoundError, ValueError) as error:
        raise SystemExit(error) from None


def mnist(args, loader=nn.datasets.mnist):
    """The images to train on and those to score, each as (images, labels), and the latter's name.

    Only a run without --quick or --validate reads the test split.
    """
    x, y = loaded(loader, "train")
    if args.quick:
        return (x[:5000], y[:5000]), (x[-1000:], y[-1000:]), "validation"
    if args.validate:
        return (x[:50_000], y[:50_000]), (x[50_000:], y[50_000:]), "validation"
    return (x, y), loaded(loader, "test"), "test"


def log_odds(mean_image):
    """The biases at which sigmoid units draw the mean image, kept finite where it is blank."""
    return np.log((mean_image + 0.001) / (1.001 - mean_image))


def epochs(count, checkpoint, **parts):
    """The epochs still to do, with a bar. The parts are saved in the checkpoint, if any."""
    if checkpoint is None:
        return tqdm(range(count), desc="training", unit="epoch")
    file = nn.Checkpoint(checkpoint, **parts)
    return tqdm(file.epochs(count), "training", count, unit="epoch", initial=file.resume())


def save_tiles(images, folder, name, columns=16):
    """Write images of shape (count, height, width), from 0 to 1, side by side as one picture."""
    from matplotlib.image import imsave

    folder.mkdir(parents=True, exist_ok=True)
    rows = [np.hstack(row) for row in np.split(np.asarray(images), len(images) // columns)]
    imsave(folder / name, np.kron(np.vstack(rows), np.ones((2, 2))), vmin=0, vmax=1, cmap="gray_r")


def print_cost(backend):
    print(f"CPU time: {time.process_time():.1f} s, loading and scoring included")
    print(f"back end: {backend}")
