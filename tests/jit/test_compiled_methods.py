"""Methods that are written in C, on objects that a compiled function reads from outside."""

import re

import autograd_core as ag


def test_a_method_that_needs_its_defining_class():
    pattern = re.compile("a+")
    scaled = ag.jit(lambda x, text: x * pattern.search(text).end(), "numpy")
    assert [scaled(2.0, text) for text in ("a", "baa", "a")] == [2, 6, 2]
