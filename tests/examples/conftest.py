import warnings

import pytest


@pytest.fixture(autouse=True)
def examples_draw_no_warning():
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        yield
