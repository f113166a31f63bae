"""The heart of the engine. It imports nothing from the rest of the package.

Read it in this order: `scope`, `node`, `tensor`, `primitive`, `reverse`. Then `retention` shows
how a graph avoids holding large values, and `dtypes` which types can have a gradient.
"""

# ruff: noqa: F401

from .dtypes import (
    USUAL_DTYPES,
    is_complex,
    is_differentiable,
    is_numeric,
    real_dtype,
    tangent_dtype,
)
from .node import NO_PARAMS, Array, Node, Results, Spec, ancestors
from .primitive import (
    NUMBERS,
    PRIMITIVES,
    Primitive,
    Pullback,
    identity,
    placeholder,
    rescope,
    select,
    spec_of,
    unpack,
)
from .retention import LARGE_BYTES, LargeNode, record
from .reverse import Accumulator, own_tensor, pull_back, rule_on_tensors, unbroadcast
from .scope import (
    LEAVES,
    LEAVES_ONLY,
    NO_SCOPES,
    Marker,
    Scope,
    Scopes,
    calling,
    differentiated,
    gradient_scopes,
    keeps_graph,
    muting,
    observing,
    open_scopes,
    permanent_scopes,
    recording,
    running,
    state,
    tracing_only,
)
from .tensor import UNOBSERVED, BaseTensor, Observer, get_grad, point, read, set_grad, wrap
