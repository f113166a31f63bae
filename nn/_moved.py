"""Keeps the old names of private modules importable, because users' pickles contain them.

`nn._layers`, `nn._losses` and `nn._saving` are packages now, and export their old names themselves.
"""

import sys
from types import ModuleType
from typing import Any

# Each old module, with the private classes in it that a pickle can hold. The public classes and
# functions need no entry, as they are looked up in `nn`.
_MOVED: dict[str, dict[str, type]] = {
    "nn._activations": {},
    "nn._checkpoint": {},
    "nn._convolution": {},
    "nn._export": {},
    "nn._fit.history": {},
    "nn._fit.learner": {"_Learners": list},  # always empty in a pickle
    "nn._folds": {},
    "nn._graph_network": {},
    "nn._module": {},
    "nn._normalization": {},
    "nn._pooling": {},
    "nn._selection": {},
    "nn._vector_layers": {},
}


def _public(name: str) -> Any:
    if name.startswith("_"):  # tools probe every loaded module for names such as __file__
        raise AttributeError(name)
    return getattr(sys.modules["nn"], name)


for old_name, contents in _MOVED.items():
    sys.modules[old_name] = ModuleType(old_name)
    vars(sys.modules[old_name]).update(contents, __getattr__=_public)
