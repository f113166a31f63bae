"""Stands in for the GPU: runs the generated kernels on the CPU, and cuBLAS's products in NumPy.

It checks the kernels, their arguments and the order of the calls, but not CuPy or the driver.
"""

import ctypes
import re
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autograd_core._compiler.backends.cuda.source import BLOCK
from tests.compiler.support import built_by_hand

HEADER = """\
#include <math.h>
#include <stdint.h>
#define __global__
#define __device__
static struct { unsigned x; } blockIdx, threadIdx;
"""
# Backwards, so that a thread which counts on running after another gives a wrong result.
LAUNCHER = """
void launch_{name}(unsigned blocks, void **a) {{
    for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = {block}; threadIdx.x--;) {name}({pointers});
}}"""
# NVRTC assumes that signed integers never overflow. Here the process stops if one does.
TRAPS = ("-fno-wrapv", "-fsanitize=signed-integer-overflow", "-fsanitize-undefined-trap-on-error")
FENCE = 64


def load(source):
    text = HEADER + source.replace('extern "C" ', "")
    for name, parameters in re.findall(r"__global__ void (\w+)\((.*)\)", source):
        pointers = ", ".join(f"a[{i}]" for i in range(parameters.count("*")))
        text += LAUNCHER.format(name=name, block=BLOCK, pointers=pointers)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{Path(folder).name}.c")
        path.write_text(text, encoding="utf-8")
        return built_by_hand(path, "-w", *TRAPS)


class Stream:
    def __init__(self):
        self.blocks, self.recorded = [], None

    def allocate(self, nbytes):
        """Filled with NaN and fenced, so that a stray read or write shows."""
        self.blocks.append(np.full(nbytes + 2 * FENCE, 0xFF, np.uint8))
        return self.blocks[-1].ctypes.data + FENCE

    def upload(self, address, array):
        assert self.recorded is None and array.flags.c_contiguous
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, address, array):
        assert self.recorded is None and array.flags.c_contiguous
        assert all(min(b[:FENCE].min(), b[-FENCE:].min()) == 0xFF for b in self.blocks)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def launch(self, module, name, blocks, addresses):
        pointers = (ctypes.c_void_p * len(addresses))(*addresses)
        self.recorded.append(lambda: module[f"launch_{name}"](blocks, pointers))

    def multiply(self, gemm, addresses):
        shapes = [(gemm.m, gemm.k), (gemm.k, gemm.n), (gemm.m, gemm.n)]
        a, b, c = map(by_columns, [gemm] * 3, addresses, gemm.layouts, shapes)
        self.recorded.append(np.errstate(all="ignore")(lambda: np.matmul(a, b, out=c)))

    def capture(self, enqueue):
        self.recorded = calls = []
        enqueue()
        self.recorded = None
        return lambda: [call() for call in calls]


def by_columns(gemm, address, layout, shape):
    """The matrices that the cuBLAS manual says these arguments mean."""
    dtype = gemm.arguments[0].dtype
    rows, columns = shape[::-1] if layout.is_transposed else shape
    assert layout.leading >= max(rows, 1)
    first = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(address), dtype)
    strides = [dtype.itemsize * n for n in (layout.stride, 1, layout.leading)]
    stored = as_strided(first, (gemm.stack, rows, columns), strides)
    return stored.mT if layout.is_transposed else stored
