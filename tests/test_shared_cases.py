"""The cases in ../shared on which an earlier release gave a wrong number."""

import pytest

from .conftest import shared_folder


@pytest.mark.parametrize("name", ["test_faults.py", "test_outside_values.py"])
def test_they_pass(name, run_python):
    cases = shared_folder("cases", "the cases of known faults") / name
    assert " passed" in run_python("-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", cases)
