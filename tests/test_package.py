"""The project as it is installed and imported."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import autograd_core
import nn
import optim

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("autograd_core", "nn", "optim")
TRAIN = """
import numpy as np, autograd_core as ag, nn, optim
model, x = nn.MLP([2, 8, 2], nn.Tanh), np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
data = x, np.array([0, 1, 1, 0])
history = nn.fit(model, nn.cross_entropy, optim.Adam(model.parameters(), 0.05), data, epochs=300)
assert history.train_loss[-1] < 0.1 and ag.jit(np.exp, "c")(0.0) == 1
print(ag.__file__)
"""


@pytest.mark.parametrize("package", [autograd_core, nn, optim])
def test_public_names_exist_and_have_docstrings(package):
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []


def test_importing_loads_no_other_library():
    script = (
        "import sys, numpy; a = set(sys.modules); import nn, optim; print(*set(sys.modules) - a)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    roots = {name.partition(".")[0] for name in loaded}
    assert roots - sys.stdlib_module_names - {"numpy", "lazy_loader"} == set(PACKAGES)
    assert "autograd_core._compiler" not in loaded


def test_a_wheel_holds_everything_and_trains_elsewhere(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    wanted = {file.relative_to(source).as_posix() for file in source.rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert wanted <= set(wheel.namelist())
        wheel.extractall(installed)
    environment = os.environ | {"PYTHONPATH": str(installed)}
    used = subprocess.check_output([sys.executable, "-c", TRAIN], cwd=tmp_path, env=environment)
    assert used.decode().startswith(str(installed))
