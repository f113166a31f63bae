import csv

import numpy as np
import pytest

from nn import datasets


def test_semantic_tables_agree_with_the_facts():
    data = datasets.semantic_facts()
    assert (data.item.shape, data.relation.shape, data.target.shape) == ((32, 8), (32, 4), (32, 36))
    items, relations = data.item.argmax(1), data.relation.argmax(1)
    decoded = {
        (data.items[items[row]], data.relations[relations[row]], data.attributes[column])
        for row, column in np.argwhere(data.target)
    }
    assert decoded == set(data.facts) and len(decoded) == 93


def test_the_real_files(real_data):
    with (real_data / "semantic_facts.csv").open(newline="") as file:
        assert tuple(map(tuple, csv.reader(file)))[1:] == datasets.semantic_facts().facts
    images, person = datasets.olivetti_faces()
    assert images.dtype == np.float32 and images.max() == np.float32(242) / 255
    np.testing.assert_array_equal(person, np.arange(400) // 10)
    images, steering = datasets.driving_frames()
    assert images.shape == (1000, 30, 32) and np.corrcoef(steering[1:], steering[:-1])[0, 1] > 0.97


def test_missing_damaged_and_foreign_archives(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAD_CORE_DATA", str(tmp_path))
    path = tmp_path / "olivetti_faces.npz"
    with pytest.raises(FileNotFoundError, match="scikit-learn"):
        datasets.olivetti_faces()
    np.savez(path, faces=np.zeros((400, 64, 64), np.uint8), person=np.arange(400))
    assert datasets.olivetti_faces().person[7] == 7
    whole = path.read_bytes()
    for damaged in (b"", whole[:5000], whole[:5000] + b"x" + whole[5001:]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            datasets.olivetti_faces()
    np.savez(path, faces=np.zeros((4, 64, 64), np.uint8), person=np.arange(4))
    with pytest.raises(ValueError, match=r"shape \(4, 64, 64\)"):
        datasets.olivetti_faces()


def stays_on_road(seed, driver):
    road = datasets.Road(seed)
    return all(road.drive(driver(road)) or road.on_road for _ in range(1000))


def test_the_road_needs_steering_and_its_pictures_tell_how():
    images, steering = datasets.Road(seed=100).examples(1000)
    x = images.reshape(1000, -1) - 0.5
    weights = np.linalg.solve(x.T @ x + 10 * np.eye(960), x.T @ steering)
    for seed in range(3):
        assert stays_on_road(seed, datasets.Road.ideal_steering)
        assert stays_on_road(seed, lambda road: (road.view().ravel() - 0.5) @ weights)
        assert not stays_on_road(seed, lambda road: 0)
