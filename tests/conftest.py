import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from autograd_core._numpy_api import load_rules

load_rules()  # some tests list the rules

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=300)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Give each worker of `pytest -n` one thread, since the workers already fill the cores.

    This runs before the workers start, so NumPy sees the variables when they import it.
    """
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")


@pytest.fixture(scope="session", autouse=True)
def private_compile_cache(tmp_path_factory):
    os.environ.setdefault("AUTOGRAD_CORE_CACHE", str(tmp_path_factory.mktemp("compiled")))


@pytest.fixture(autouse=True)
def no_figures_left_open():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


def shared_folder(name, contents):
    """A folder of ../shared. Without it the test is skipped, or in CI fails."""
    folder = SHARED / name
    if not folder.is_dir():
        assert not os.environ.get("CI"), f"CI must run the tests that need {folder}"
        pytest.skip(f"needs {contents} in ../shared/{name}")
    return folder


@pytest.fixture
def run_python(tmp_path):
    """Runs Python in an empty folder on this checkout, even if another is installed."""

    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def released():
    """The folder with each release's signatures and saved files, and the script to check them."""
    return shared_folder("released", "the records of earlier releases")


@pytest.fixture
def real_data(monkeypatch):
    """Point `nn.datasets` at the real data sets, or skip where they are absent."""
    folder = shared_folder("data", "the data sets")
    monkeypatch.setenv("AUTOGRAD_CORE_DATA", str(folder))
    return folder
