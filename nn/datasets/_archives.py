"""Data sets kept as NumPy archives, which users convert from their makers' formats.

No two conversions give the same bytes, so these are checked by their contents and not by a hash.
"""

from __future__ import annotations

import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._files import folder


class Portraits(NamedTuple):
    """`images` of shape `(400, 64, 64)`, from 0 to 1, and each one's `person` from 0 to 39."""

    images: NDArray[np.float32]
    person: NDArray[np.int64]


class Drive(NamedTuple):
    """Grey `images` `(1000, 30, 32)`, from 0 to 1, and `steering` from -1 (left) to 1 (right)."""

    images: NDArray[np.float32]
    steering: NDArray[np.float32]


def olivetti_faces() -> Portraits:
    """Ten photographs of each of 40 people, sorted by person, as `(images, person)`.

    By AT&T Laboratories Cambridge, who ask to be credited; the 64 x 64 version is by Sam Roweis.
    """
    faces, person = _images_and_values(
        "olivetti_faces.npz",
        ("faces", "person"),
        (400, 64, 64),
        "With scikit-learn: d = sklearn.datasets.fetch_olivetti_faces(), then "
        "np.savez(path, faces=(d.images * 242).round().astype('uint8'), person=d.target).",
    )
    return Portraits(faces, person.astype(np.int64))


def driving_frames() -> Drive:
    """What a model car saw and how it was steered, in time order, as `(images, steering)`.

    Neighbouring frames are nearly equal, so split them by time and never at random. By the Donkey
    Car project (MIT licence, copyright 2017 Will Roscoe).
    """
    frames, steering = _images_and_values(
        "donkey_road_30x32.npz",
        ("frames", "steering"),
        (1000, 30, 32),
        "The recording is donkeycar/tests/tub/tub.tar.gz in github.com/autorope/donkeycar: turn "
        "each frame grey, average its blocks of 4 x 5 pixels, and keep the time order.",
    )
    return Drive(frames, steering.astype(np.float32))


def _images_and_values(
    name: str, keys: tuple[str, str], shape: tuple[int, ...], recipe: str
) -> tuple[NDArray[np.float32], NDArray[Any]]:
    path = folder() / name
    wanted = (
        f"It must hold {keys[0]!r}, uint8 of shape {shape}, and {keys[1]!r}, one number for each "
        f"image. {recipe}"
    )
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing, and is not published in this form. Make it, or set "
            f"AUTOGRAD_CORE_DATA to a folder that has it. {wanted}"
        )
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            images, values = (archive[key] for key in keys)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged or is another file ({error}). {wanted}") from None
    if (images.shape, images.dtype, values.shape) != (shape, np.uint8, shape[:1]):
        raise ValueError(
            f"{path} has {images.dtype} of shape {images.shape} and values of shape "
            f"{values.shape}. {wanted}"
        )
    return np.divide(images, 255, dtype=np.float32), values
