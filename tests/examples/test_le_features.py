import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from safetensors.numpy import load_file

import autograd_core as ag

SCRIPT = Path(__file__).resolve().parents[2] / "examples" / "le_features.py"
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    return runpy.run_path(str(SCRIPT))


def run(*args, launcher=()):
    command = [*launcher, sys.executable, SCRIPT, *args]
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "AUTOGRAD_CORE_THREADS")
    env = os.environ | dict.fromkeys(threads, "1")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as job:
        try:
            printed = job.communicate(timeout=300)[0]
        finally:
            job.terminate()  # unlike a kill, this lets mpiexec end its ranks
    assert job.returncode == 0
    return printed


def figures(label, printed):
    (line,) = re.findall(rf"^{label}(.*)$", printed, re.MULTILINE)  # so only one rank printed it
    return [float(number) for number in re.findall(r"[\d.]+", line)]


def test_a_quick_run_draws_and_resumes_and_two_ranks_learn_the_same(real_data, tmp_path):
    alone = run("--quick", "--checkpoint", tmp_path / "1.ckpt", "--out", tmp_path / "new")
    assert figures("ranks", alone) == [1]
    assert "back end: c\n" in alone
    for picture in ("le_features.png", "le_invariance.png"):
        assert imread(tmp_path / "new" / picture)[..., 0].std() > 0.1
    (tmp_path / "1-stage3.ckpt").unlink()  # as if it was stopped after the second stage
    again = run("--quick", "--checkpoint", tmp_path / "1.ckpt")
    assert again.split("CPU time")[0] == alone.split("CPU time")[0]

    if not MPIEXEC:
        assert not os.environ.get("CI"), "CI must have mpiexec"
        pytest.skip("the run alone passed; the rest needs mpiexec")
    shared = run("--quick", "--checkpoint", tmp_path / "2.ckpt", launcher=(MPIEXEC, "-n", "2"))
    assert figures("ranks", shared) == [2]
    for stage in (1, 2, 3):
        one, two = (load_file(tmp_path / f"{ranks}-stage{stage}.ckpt") for ranks in (1, 2))
        (name,) = (name for name in one if name.endswith("filters.weight"))
        assert np.linalg.norm(one[name] - two[name]) < 1e-3 * np.linalg.norm(one[name])


def test_the_top_stage_beats_the_template_the_first_stage_and_no_training(real_data):
    printed = run("--validate")
    accuracy, upright, inverted = figures("stage 3, trained", printed)
    for baseline in ("best template", "stage 1, trained", "stage 3, untrained"):
        assert accuracy > figures(baseline, printed)[0]
    assert upright > 2 * inverted


@pytest.mark.parametrize(
    ("pose", "place"),
    [({}, 6), ({"right": 2}, 8), ({"down": 3}, 6 + 3j), ({"scale": 1.5}, 9), ({"angle": 90}, -6j)],
)
def test_a_pose_moves_a_spot_as_its_names_say(example, pose, place):
    steps = np.arange(32) - 15.5
    image = example["task"].posed(-np.hypot(steps - 7, steps[:, None]), **pose)
    rows, columns = np.nonzero(image > 0.98) - np.array(11.5)
    assert abs(np.mean(columns + 1j * rows) - place) < 0.3


def test_the_splits_share_no_picture(example, real_data):
    for kind in zip(*example["task"].sources(), strict=True):
        first, second, third = ({picture.tobytes() for picture in split} for split in kind)
        assert not (first & second or first & third or second & third)


def test_the_best_unit_is_the_best_of_every_column_and_threshold(example):
    rng = np.random.default_rng(0)
    is_face = rng.random(60) < 0.35
    responses = rng.normal(size=(60, 5)) + np.outer(is_face, [0, 0.5, 2, 1, -3])
    responses = np.c_[responses.round(), np.zeros(60)]  # with ties, and a unit that is dead
    unit, threshold = example["best_unit"](responses, is_face)
    best = max(np.mean((column > t) == is_face) for column in responses.T for t in column)
    assert np.mean((responses[:, unit] > threshold) == is_face) == best


def test_the_optimal_stimulus_of_a_linear_unit_is_its_filter(example):
    ag.seed(0)
    weights = np.random.default_rng(0).normal(size=(24, 24)).astype(np.float32)
    stimulus = example["optimal_stimulus"](lambda x: (x * weights).sum((1, 2, 3)))
    np.testing.assert_allclose(stimulus, weights / np.linalg.norm(weights), atol=1e-4)


def test_missing_data_ends_with_instructions(example, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOGRAD_CORE_DATA", str(tmp_path))
    with pytest.raises(SystemExit, match=r"olivetti_faces\.npz"):
        example["task"].sources()
