from collections import OrderedDict, defaultdict, namedtuple

import pytest

from autograd_core._ir.tree import flatten, leaves_like, paths, spread, unflatten

Point = namedtuple("Point", "x y")


@pytest.mark.parametrize(
    "tree",
    [
        1,
        None,
        [],
        (1, [2, {"a": 3, "b": None}]),
        Point(1, Point(2, 3)),
        OrderedDict(b=1, a=2),
        defaultdict(list, a=1),
        {1: 1, "mixed keys": 2, (3, 4): 3},
    ],
    ids=repr,
)
def test_a_tree_is_rebuilt_as_it_was(tree):
    leaves, structure = flatten(tree)
    assert repr(unflatten(structure, leaves)) == repr(tree)
    assert hash(structure) == hash(flatten(tree)[1])
    assert len(paths(tree)) == len(leaves)


def test_dicts_match_in_any_order_and_lists_match_tuples():
    _, structure = flatten({"a": (0, 0), "b": 0})
    assert leaves_like(structure, {"b": 3, "a": [1, 2]}, "it") == [1, 2, 3]
    with pytest.raises(ValueError, match=r"keys \['a', 'b'\]"):
        leaves_like(structure, {"a": [1, 2]}, "it")


def test_an_entry_of_a_prefix_serves_all_below_it():
    _, structure = flatten(({"a": 0, "b": [0, 0]}, None, 0))
    assert spread(({"b": None, "a": 1}, 5, 2), structure, "it") == [1, None, None, 2]


def test_a_container_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        flatten(loop)
