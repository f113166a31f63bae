from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import InitVar, dataclass, field
from typing import Any, ClassVar

import pytest

from autograd_core._ir.tree import flatten, leaves_like, paths, spread, unflatten

Point = namedtuple("Point", "x y")


@dataclass(frozen=True, slots=True, kw_only=True)
class Slotted:
    x: Any
    label: Any = "a"


@dataclass(frozen=True)
class Child(Slotted):
    y: float = field(default=5.0, init=False)


@dataclass
class Checked:
    x: float
    scale: InitVar[float]
    scaled: float = field(init=False)
    unset: float = field(init=False)
    shared: ClassVar[float] = 0.0

    def __post_init__(self, scale):
        assert type(self.x) is float
        self.scaled, self.extra = scale * self.x, 7.0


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
        Slotted(x=[1, Child(x={"a": 2, "b": "text"})], label={3}),
        Slotted,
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


def test_a_dataclass_is_rebuilt_without_its_constructor():
    leaves, structure = flatten(Checked(1.0, 3.0))
    assert leaves == [1, 3, 7]
    assert vars(unflatten(structure, "abc")) == {"x": "a", "scaled": "b", "extra": "c"}
    assert paths([Child(x={"a": 1})]) == ["[0].x['a']", "[0].y"]


def test_what_is_not_a_number_belongs_to_the_structure():
    def structure(label):
        return flatten(Slotted(x=1, label=label))[1]

    assert flatten(Slotted(x=1, label=[len, "a", 2]))[0] == [1, 2]
    assert structure("ab") == structure("".join("ab")) != structure("b")
    assert structure({1}) != structure({1})  # either may be changed later
    assert leaves_like(structure(["a"]), Slotted(x=4, label=None), "it") == [4]
    assert spread({"x": 0}, structure("a"), "it") == spread(0, structure("a"), "it") == [0]
