"""The operation table, the hard cases and random graphs, on the CUDA back end."""

import pytest

from ...ops import test_hard_cases as hard_cases
from ...table import test_entries as table
from .. import test_random_graphs as random_graphs


@pytest.mark.parametrize("entries", table.PROGRAMS)
def test_the_table(entries, cuda):
    table.test_compiled_against_eager(entries, "cuda")
    assert cuda


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", hard_cases.KINDS)
def test_hard_cases(kind, cuda):
    hard_cases.test_compiled(kind, "cuda")
    assert cuda


@pytest.mark.parametrize("first", random_graphs.PROGRAMS)
def test_random_graphs(first, cuda):
    random_graphs.test_back_ends_agree(first, ["cuda"])
    assert cuda
