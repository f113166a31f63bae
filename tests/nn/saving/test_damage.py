"""The checksum of weight files and checkpoints."""

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import autograd_core as ag
import nn
import optim
from nn._saving.files import CHECKSUM

from ..problems import classifier, weights


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def flipped(content):
    for bit in range(8 * len(content)):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        yield bit // 8, bytes(damaged)


def metadata_of(path):
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()


def test_every_flipped_bit_of_a_weight_file_is_refused_or_harmless(path):
    model, other = nn.MLP([1, 1, 1]), nn.MLP([1, 1, 1])
    nn.save(model, path)
    whole, opened = path.read_bytes(), set()
    for place, content in flipped(whole):
        path.write_bytes(content)
        expected = weights(other).tobytes()
        try:
            nn.load(other, path)
            opened.add(place)
            expected = weights(model).tobytes()
        except ValueError as error:
            assert str(path) in str(error)
        assert weights(other).tobytes() == expected
    # With another name for its checksum, it is a whole file that has none.
    start = whole.index(CHECKSUM.encode())
    assert opened == set(range(start, start + len(CHECKSUM)))


def test_every_flipped_bit_of_a_checkpoint_is_refused(path):
    model = nn.Linear(1, 1, bias=False)
    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9)
    checkpoint = nn.Checkpoint(path, model=model, optimizer=optimizer, losses=[0.5])
    checkpoint.save(1)
    for _, content in flipped(path.read_bytes()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=path.name):
            checkpoint.resume()


def test_fit_refuses_a_damaged_checkpoint_and_keeps_it(path):
    x = np.eye(4), [0, 1, 2, 0]
    nn.fit(*classifier(), x, epochs=1, checkpoint=path)
    path.write_bytes(damaged := path.read_bytes()[:-64] + bytes(64))
    model, loss, optimizer = classifier(seed=1)
    before, stream = weights(model).tolist(), ag.random.get_state()
    with pytest.raises(ValueError, match="checksum"):
        nn.fit(model, loss, optimizer, x, epochs=2, checkpoint=path)
    with pytest.raises(ValueError, match="checksum"):
        nn.load(model, path)
    assert (weights(model).tolist(), ag.random.get_state()) == (before, stream)
    assert path.read_bytes() == damaged


def test_a_file_that_another_program_wrote_again_opens(path):
    model = nn.Linear(1, 1)
    nn.save(model, path)
    arrays, metadata = safetensors.numpy.load_file(path), metadata_of(path)
    assert metadata["format"] == "pt"
    safetensors.numpy.save_file(arrays, path, metadata | {"author": "someone"})
    nn.load(model, path)

    arrays["bias"] = np.full(1, 7, np.float32)
    safetensors.numpy.save_file(arrays, path, metadata)
    with pytest.raises(ValueError, match=f"leave '{CHECKSUM}' out"):
        nn.load(model, path)
    safetensors.numpy.save_file(arrays, path, {"format": "pt", "checksum": "of its own"})
    nn.load(model, path)
    assert model.bias.item() == 7


def test_the_checksum_holds_for_every_kind_of_array(path):
    class Part:
        def state_dict(self):
            return state

        def load_state_dict(self, given):
            found.update({key: array.tolist() for key, array in given.items()})

    state = {
        "empty": np.zeros((0, 3)),
        "number": 3,
        "truths": np.array([True, False]),
        "big-endian": np.array([1.5, 2.5], ">f4"),
        "columns": np.arange(6, dtype=np.longlong).reshape(2, 3).T,
        "größe": np.float16(2),
    }
    nn.Checkpoint(path, part=Part()).save(1)
    found = {}
    nn.Checkpoint(path, part=Part()).resume()
    assert found == {key: np.asarray(x).tolist() for key, x in state.items()}
