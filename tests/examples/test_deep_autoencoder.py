import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from safetensors.numpy import load_file
from sklearn.decomposition import PCA

import nn

SCRIPT = Path(__file__).resolve().parents[2] / "examples" / "deep_autoencoder.py"
BRIEFLY = ["--only", "pretrained", "--rbm-epochs", 2, "--epochs", 3]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    return runpy.run_path(str(SCRIPT))


@pytest.fixture
def quick(script, monkeypatch, capsys):
    def run(*args):
        monkeypatch.setattr(sys, "argv", [SCRIPT.name, "--quick", *map(str, args)])
        script["main"]()
        return capsys.readouterr().out

    return run


def errors(printed):
    found = re.findall(r"validation squared error, (\w+).*: ([\d.]+)", printed)
    return {name: float(error) for name, error in found}


def test_pretraining_helps_on_digits(quick, real_data, tmp_path):
    printed = quick("digits", "--checkpoint", tmp_path / "run.ckpt")
    error = errors(printed)
    assert error["pretrained"] < 0.8 * error["random"]
    assert "back end: c\n" in printed

    again = quick("digits", "--checkpoint", tmp_path / "run.ckpt")
    assert errors(again) == error
    assert "the checkpoint was complete" in again


def test_the_full_run_keeps_its_own_checkpoints_and_is_for_digits(quick, real_data, tmp_path):
    assert errors(quick("--full", *BRIEFLY, "--checkpoint", tmp_path / "run.ckpt"))
    assert {path.name[:15] for path in tmp_path.iterdir()} == {"run-mnist-full-"}
    with pytest.raises(SystemExit):
        quick("faces", "--full")


def test_the_map_is_drawn(quick, real_data, tmp_path):
    quick("map", *BRIEFLY, "--out", tmp_path / "new")
    for ending in ["", "_errors", "_codes"]:
        assert imread(tmp_path / "new" / f"autoencoder_map{ending}.png")[..., 0].std() > 0.05


def test_faces_are_redrawn_better_than_by_their_mean(quick, real_data):
    # Each of the 625 pixels has variance 1 on average.
    assert errors(quick("faces", "--only", "pretrained"))["pretrained"] < 0.7 * 625


def test_an_interrupted_run_resumes_to_the_same_weights(quick, real_data, monkeypatch, tmp_path):
    whole, broken, save = tmp_path / "whole", tmp_path / "broken", nn.Checkpoint.save
    quick("digits", *BRIEFLY, "--checkpoint", whole / "run.ckpt")

    for stage in ["rbm-1", "pretrained30"]:

        def interrupted(checkpoint, epoch, stage=stage):
            if checkpoint.path.stem.endswith(stage) and epoch == 2:
                raise KeyboardInterrupt
            save(checkpoint, epoch)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(nn.Checkpoint, "save", interrupted)
            quick("digits", *BRIEFLY, "--checkpoint", broken / "run.ckpt")
    quick("digits", *BRIEFLY, "--checkpoint", broken / "run.ckpt")

    name = "run-mnist-pretrained30.ckpt"
    np.testing.assert_equal(load_file(broken / name), load_file(whole / name))


def test_the_baseline_is_pca(script):
    rng = np.random.default_rng(0)
    x, scored = np.split(rng.normal(1, size=(60, 8)) @ rng.normal(size=(8, 8)), 2)
    reference = PCA(3).fit(x)
    expected = reference.inverse_transform(reference.transform(scored))
    np.testing.assert_allclose(script["pca"](x, scored, 3)[1], expected, atol=1e-9)


@pytest.mark.parametrize("experiment", ["digits", "faces"])
def test_missing_data_ends_with_instructions(experiment, quick, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOGRAD_CORE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match=re.escape(str(tmp_path))):
        quick(experiment)
