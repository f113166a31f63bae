import numpy as np
import scipy.special

import autograd_core as ag

from ..entry import integers, op


def mean_surprise(logits, labels):
    picked = scipy.special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return -picked.mean()


ENTRIES = [
    op(ag.affine, "n k", "m k", "m").against(lambda x, w, b: x @ w.T + b),
    op(ag.affine, "... k", "m k", "m").against(lambda x, w, b: x @ w.T + b),
    op(ag.softmax_loss, "N K", integers("N", 0, "K"))
    .against(mean_surprise)
    .refuses_complex(because="logits are real")
    .without("int64", because="logits are floats"),
    op(lambda a: np.sin(np.lib.stride_tricks.sliding_window_view(a, 3, axis=0)), "5 m"),
]
