"""The search for a faulty rule goes inside loops, branches and checkpoints."""

import numpy as np
import pytest

import autograd_core as ag

X = np.linspace(0.1, 0.9, 5)


def scanned(op, x, **options):
    return ag.scan(lambda c, row: (np.sin(op(c)) + row, c), x[0], x, **options)[1]


PROGRAMS = {
    "scan": scanned,
    "blocks": lambda op, x: scanned(op, x, checkpoint=True),
    "mapped scan": lambda op, x: ag.vmap(lambda x: scanned(op, x))(np.stack([x, x])),
    "while": lambda op, x: ag.while_loop(lambda x: x.max() > 0.5, op, x),
    "checkpoint": lambda op, x: ag.checkpoint(op)(x),
    "mapped cond": lambda op, x: ag.vmap(lambda x: ag.cond(x > 0.6, op, np.sin, x))(x),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_users_operation_is_blamed_only_if_it_is_wrong(name):
    right = ag.elementwise("right", np.square, lambda x, y: 2 * x)
    wrong = ag.elementwise("wrong", np.square, lambda x, y: 3 * x)
    ag.testing.check_grads(lambda x: PROGRAMS[name](right, x), X)
    with pytest.raises(ag.testing.GradientError, match="The operation at fault is wrong"):
        ag.testing.check_grads(lambda x: PROGRAMS[name](wrong, x), X)
