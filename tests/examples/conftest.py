import runpy
import sys
import warnings
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(autouse=True)
def examples_draw_no_warning():
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        yield


@pytest.fixture
def examples_on_path(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.fixture
def quick(examples_on_path, monkeypatch, capsys):
    """Runs a script with `--quick`, and gives what it printed."""

    def run(command, *args):
        monkeypatch.setattr(sys, "argv", [*command.split(), "--quick", *map(str, args)])
        runpy.run_path(str(EXAMPLES / sys.argv[0]), run_name="__main__")
        return capsys.readouterr().out

    return run
