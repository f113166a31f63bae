"""The MNIST handwritten digits, and Fashion-MNIST, which has the same format."""

from __future__ import annotations

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._files import File, contents

_MIRROR = "https://storage.googleapis.com/cvdf-datasets/"
_PREFIXES = {"train": "train", "test": "t10k"}
_SHA256 = {
    "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}

_FASHION_SOURCE = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/"
_DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
_FASHION_SHA256 = {  # of the makers' file, and of Debian's
    "train-images-idx3": (
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "b0564c3eedabfbf835052cff8503ea422014ce006caf5b757f851416ee8300c7",
    ),
    "train-labels-idx1": (
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "0ae29f65d86684f32d1b9c85147786c547b9c6aebcaf235f0400a0cce308b056",
    ),
    "t10k-images-idx3": (
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "cc1d090a38ace84dfa1aa66e3ada7c336ef481a96936906477e6dd344da56eaa",
    ),
    "t10k-labels-idx1": (
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        "8d3605d196f4be44669e46906da9733c8131fef761fdbfec72c424d5222f1a05",
    ),
}
CLOTHES = (
    *("T-shirt or top", "trousers", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
)


class Digits(NamedTuple):
    """`images` of shape `(n, 28, 28)`, from 0 (background) to 1, and `labels` from 0 to 9."""

    images: NDArray[np.float32]
    labels: NDArray[np.int64]


def mnist(split: Literal["train", "test"] = "train") -> Digits:
    """The 60,000 training or 10,000 test digits of MNIST, as `(images, labels)`.

    By Yann LeCun, Corinna Cortes and Christopher Burges, from NIST data; CC BY-SA 3.0.
    """
    return Digits(*_load("MNIST", split, _file))


class Clothes(NamedTuple):
    """`images` of shape `(n, 28, 28)`, from 0 (background) to 1; `labels` index `CLOTHES`."""

    images: NDArray[np.float32]
    labels: NDArray[np.int64]


def fashion_mnist(split: Literal["train", "test"] = "train") -> Clothes:
    """The 60,000 training or 10,000 test pictures of Fashion-MNIST, as `(images, labels)`.

    By Han Xiao, Kashif Rasul and Roland Vollgraf; MIT licence, copyright 2017 Zalando SE.
    """
    otherwise = "On Debian, `apt install dataset-fashion-mnist` installs them too."
    return Clothes(*_load("Fashion-MNIST", split, _fashion_file, otherwise))


def _load(
    title: str, split: str, file: Callable[[str], File], otherwise: str = ""
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    if split not in _PREFIXES:
        raise ValueError(f'split must be "train" or "test", not {split!r}.')
    files = [file(f"{_PREFIXES[split]}-{part}") for part in ("images-idx3", "labels-idx1")]
    images, labels = map(_read_idx, contents(title, *files, otherwise=otherwise))
    return np.divide(images, 255, dtype=np.float32), labels.astype(np.int64)


def _file(stem: str) -> File:
    name = f"mnist/{stem}-ubyte.gz"
    return File(name, _SHA256[stem], _MIRROR + name)


def _fashion_file(stem: str) -> File:
    name, (original, repacked) = f"{stem}-ubyte.gz", _FASHION_SHA256[stem]
    installed = _DEBIAN_FOLDER / name, repacked
    return File(f"fashion-mnist/{name}", original, _FASHION_SOURCE + name, installed)


def _read_idx(compressed: bytes) -> NDArray[np.uint8]:
    """The fourth byte counts the axes; their big-endian lengths and then the elements follow."""
    data = gzip.decompress(compressed)
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)
