import numpy as np

import autograd_core as ag
import nn
from autograd_core._compiler.backends.cuda import graph

from ..support import assert_same


def test_a_transformer_layer_stays_on_the_device(cuda, monkeypatch):
    monkeypatch.delattr(graph._CudaRunner, "on_host")
    layer = nn.TransformerEncoderLayer(6, 2, 8, 0.0, "gelu", batch_first=True)
    x = np.random.default_rng(0).normal(size=(3, 5, 6)).astype(np.float32)
    padding = np.arange(5) >= np.array([[5], [0], [2]])
    f = ag.value_and_grad(lambda x, mask: np.sin(layer(x, None, mask, is_causal=True)).sum())
    assert_same(ag.jit(f, "cuda")(x, padding), f(x, padding))
