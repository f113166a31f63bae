import re
import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "examples" / "hamiltonian_monte_carlo.py"


@pytest.mark.compiled
def test_the_samples_have_the_moments_that_quadrature_gives(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, "--quick"])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    printed = capsys.readouterr().out
    assert "back end: c;" in printed
    assert float(re.search(r"([\d.]+) standard errors", printed)[1]) < 5
    # Chains that did not mix would pass that test, by their wide spread, but not this one.
    assert float(re.search(r"error of a mean: ([\d.]+)%", printed)[1]) < 2.5
