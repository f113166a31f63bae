"""The cases in ../shared on which an earlier release gave a wrong number."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from .conftest import shared_folder

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("name", ["test_faults.py", "test_outside_values.py"])
def test_they_pass(name, tmp_path):
    cases = shared_folder("cases", "the cases of known faults") / name
    run = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", cases],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},  # this checkout, even if another is installed
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stdout + run.stderr
