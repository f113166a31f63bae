import gzip
import hashlib
import io
import struct
import sys
import tarfile
import zipfile

import numpy as np
import pooch
import pytest
from numpy.testing import assert_allclose

from nn import datasets
from nn.datasets import _faces, _files, _mnist

PIXELS = (np.arange(2 * 28 * 28) % 256).astype(np.uint8)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Internet:
    """Stands in for the transfer alone: pooch's checking and renaming run as they are."""

    def __init__(self):
        self.files, self.requests = {}, []

    def __call__(self, downloader, url, output_file, _):
        self.requests.append(url)
        if url not in self.files:
            raise ConnectionError("no route to host")
        with open(output_file, "wb") as file:
            file.write(self.files[url])


@pytest.fixture(autouse=True)
def internet(monkeypatch, tmp_path):
    fake = Internet()
    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", lambda *args: fake(*args))
    monkeypatch.setattr(_files, "_cache", lambda: tmp_path)
    monkeypatch.delenv("AUTOGRAD_CORE_DATA", raising=False)
    return fake


@pytest.fixture
def tiny_mnist(internet, monkeypatch):
    for stem, data in {
        "t10k-images-idx3": struct.pack(">4I", 0x803, 2, 28, 28) + PIXELS.tobytes(),
        "t10k-labels-idx1": struct.pack(">2I", 0x801, 2) + bytes([7, 2]),
    }.items():
        internet.files[_mnist._file(stem).url] = packed = gzip.compress(data)
        monkeypatch.setitem(_mnist._SHA256, stem, sha256(packed))


def test_files_are_downloaded_once_and_again_if_damaged(tiny_mnist, internet, tmp_path):
    images, labels = datasets.mnist("test")
    assert_allclose(images, PIXELS.reshape(2, 28, 28) / 255, rtol=1e-6)
    assert (images.dtype, labels.dtype, labels.tolist()) == (np.float32, np.int64, [7, 2])
    datasets.mnist("test")
    assert len(internet.requests) == 2
    (tmp_path / "mnist/t10k-labels-idx1-ubyte.gz").write_bytes(b"cut short")
    assert datasets.mnist("test").labels.tolist() == [7, 2]


def test_a_wrong_download_is_not_kept(tiny_mnist, internet, tmp_path):
    internet.files = dict.fromkeys(internet.files, b"<html>Please log in</html>")
    with pytest.raises(FileNotFoundError, match="SHA256"):
        datasets.mnist("test")
    assert not list((tmp_path / "mnist").iterdir())


def test_offline_the_error_says_which_files_go_where(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"(?s)no route.*AUTOGRAD_CORE_DATA") as caught:
        datasets.mnist()
    for name in ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"):
        assert str(tmp_path / "mnist" / name) in str(caught.value)
    with pytest.raises(FileNotFoundError, match=r"(?s)images\.zip.*all_train\.list.*faces_4\.tar"):
        datasets.cmu_faces("all_train")


def test_without_pooch_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(FileNotFoundError, match=r"autograd-core\[data\]"):
        datasets.mnist()


def test_a_chosen_folder_is_only_read(tiny_mnist, internet, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOGRAD_CORE_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="t10k-images"):
        datasets.mnist("test")
    (tmp_path / "cmu_faces_4.tar.gz").write_bytes(b"mine")
    with pytest.raises(ValueError, match=r"cmu_faces_4\.tar\.gz is damaged"):
        datasets.cmu_faces()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]
    assert not internet.requests


def test_faces_from_the_downloaded_archive_and_list(internet, monkeypatch):
    rasters = {"an2i_left_sad_open": b"#" * 960, "tammo_up_happy_sunglasses": b"\n" * 960}
    inner, outer = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=inner, mode="w:gz") as tar:
        for name, raster in rasters.items():
            member, data = tarfile.TarInfo(f"faces_4/x/{name}_4.pgm"), b"P5\n32 30\n156\n" + raster
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    with zipfile.ZipFile(outer, "w") as archive:
        archive.writestr("faces_4.tar.gz", inner.getvalue())
    listing = "".join(f"./../faces/x/{name}_4.pgm\n" for name in reversed(rasters)).encode()
    internet.files[_faces._IMAGES.url] = outer.getvalue()
    internet.files[_faces._LISTS_URL + "all_train.list"] = listing
    monkeypatch.setattr(_faces, "_IMAGES", _faces._IMAGES._replace(sha256=sha256(outer.getvalue())))
    monkeypatch.setitem(_faces._LISTS_SHA256, "all_train", sha256(listing))

    images, *labels = datasets.cmu_faces("all_train")
    assert_allclose(images * 255, np.full((30, 32), 1) * [[[10]], [[35]]], rtol=1e-6)
    assert np.transpose(labels).tolist() == [[19, 3, 1, 1], [0, 0, 2, 0]]


@pytest.mark.parametrize("load", [datasets.mnist, datasets.cmu_faces])
def test_an_unknown_split_lists_the_known_ones(load):
    with pytest.raises(ValueError, match=r"train.*'validation'"):
        load("validation")


def test_real_mnist(real_data):
    images, labels = datasets.mnist("train")
    assert images.shape == (60_000, 28, 28) and labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert images.mean() == pytest.approx(0.1307, abs=1e-4)  # the well-known figure
    assert datasets.mnist("test").labels[:5].tolist() == [7, 2, 1, 0, 4]


def test_real_faces(real_data):
    everyone = datasets.cmu_faces()
    assert everyone.images.shape == (624, 30, 32) and set(everyone.person) == set(range(20))
    parts = [datasets.cmu_faces(f"all_{part}") for part in ("train", "test1", "test2")]
    assert [len(part.pose) for part in parts] == [277, 139, 208]
    assert len({tuple(row) for part in parts for row in np.transpose(part[1:])}) == 624
    assert {datasets.POSES[i] for i in datasets.cmu_faces("straightrnd_train").pose} == {"straight"}


def test_fashion_mnist_is_the_makers_file_or_a_systems_copy(internet, monkeypatch, tmp_path):
    system = tmp_path / "system"
    system.mkdir()
    monkeypatch.setattr(_mnist, "_DEBIAN_FOLDER", system)
    with pytest.raises(FileNotFoundError, match=r"(?s)zalandoresearch.*dataset-fashion-mnist"):
        datasets.fashion_mnist("test")

    images = struct.pack(">4I", 0x803, 2, 28, 28) + PIXELS.tobytes()
    labels = struct.pack(">2I", 0x801, 2) + bytes([9, 2])
    for stem, data in {"t10k-images-idx3": images, "t10k-labels-idx1": labels}.items():
        original, repacked = gzip.compress(data, mtime=1), gzip.compress(data, mtime=2)
        monkeypatch.setitem(_mnist._FASHION_SHA256, stem, (sha256(original), sha256(repacked)))
        internet.files[_mnist._fashion_file(stem).url] = original
    (system / "t10k-labels-idx1-ubyte.gz").write_bytes(repacked)
    internet.requests.clear()
    found = datasets.fashion_mnist("test")
    assert_allclose(found.images, PIXELS.reshape(2, 28, 28) / 255, rtol=1e-6)
    assert [datasets.CLOTHES[label] for label in found.labels] == ["ankle boot", "pullover"]
    assert internet.requests == [_mnist._fashion_file("t10k-images-idx3").url]
