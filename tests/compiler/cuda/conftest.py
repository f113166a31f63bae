import os
from importlib.util import find_spec

import pytest

from autograd_core._compiler.backends.cuda import device, libraries

from . import emulator


@pytest.fixture(params=["emulated", "gpu"])
def cuda(request, monkeypatch):
    """Makes `backend="cuda"` run, and gives the sources that it has loaded."""
    load, sources = device.load, []
    if request.param == "emulated":
        load = emulator.load
        monkeypatch.setattr(device, "require", lambda: None)
        monkeypatch.setattr(device, "Stream", emulator.Stream)
    else:
        try:
            device.require()
        except ValueError:
            pytest.skip("needs an NVIDIA GPU and the cuda extra")
    monkeypatch.setattr(device, "load", lambda source: sources.append(source) or load(source))
    return sources


@pytest.fixture
def nvrtc():
    if not find_spec("cupy"):
        assert not os.environ.get("CI"), "CI must compile the kernels with NVRTC"
        pytest.skip("needs CuPy and NVRTC, from the dev extra")
    return lambda source: libraries.build(source, "90")
