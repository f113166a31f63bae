"""The convolution of neural networks, and its transpose."""

import numpy as np

import autograd_core as ag

from ..entry import op


def channels_innermost(y):
    return np.moveaxis(np.moveaxis(y, 1, -1).copy(), -1, 1)


def by_taps(x, w):
    """Two groups, stride (2, 1), dilation (1, 2) and padding (1, 2)."""
    x, w = np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)])[:, :, None], w.reshape(2, 2, 1, 1, 2, 2)
    rows, columns = x.shape[3] - 1, x.shape[4] - 2
    y = sum(
        x[..., i : i + rows : 2, 2 * j : 2 * j + columns] * w[..., i, j]
        for i, j in np.ndindex(2, 2)
    )
    return channels_innermost(y.reshape(len(y), 4, *y.shape[3:]))


def spread(x, w):
    """Stride 2, and an output padding of 1."""
    y = np.zeros((len(x), w.shape[1], 2 * x.shape[2] + 2), np.result_type(x, w))
    for place in range(x.shape[2]):
        y[..., 2 * place : 2 * place + 3] += np.einsum("ni,iok->nok", x[..., place], w)
    return channels_innermost(y)


def grouped(x, w):
    return ag.conv(x, w, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2)


def transposed(x, w):
    return ag.conv_transpose(x, w, stride=2, output_padding=1)


ENTRIES = [
    op(grouped, "n 2 H W", "4 1 2 2").against(by_taps),
    op(transposed, "n i L", "i o 3").against(spread),
]
