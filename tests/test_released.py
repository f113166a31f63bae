"""Code and files from earlier releases still work: public calls, weights, checkpoints, pickles."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_released_signatures_still_fit_and_saved_files_still_open(released, tmp_path):
    check = subprocess.run(
        [sys.executable, released / "check.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},  # this checkout, even if another is installed
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert check.returncode == 0, check.stdout + check.stderr
