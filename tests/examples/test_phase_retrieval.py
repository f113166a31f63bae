import numpy as np
import pytest

from .test_scientific import run


@pytest.mark.compiled
def test_the_image_is_recovered_as_well_as_the_noise_allows():
    found = run("phase_retrieval.py")
    assert found["descend"].backend == "c"
    # Each pixel has two unknowns, and each of its measurements tells of one direction among them.
    best = 2 * found["NOISE"] / np.sqrt(found["MASKS"] * np.mean(np.abs(found["truth"]) ** 2))
    assert found["error"] == pytest.approx(best, rel=0.15)
