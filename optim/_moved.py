"""Keeps the old names of private modules importable, because users' pickles contain them."""

import sys
from types import ModuleType

from ._distributed.data_parallel import DataParallel
from ._distributed.group import ProcessGroup

_MOVED: dict[str, dict[str, type]] = {
    "optim._parallel": {"DataParallel": DataParallel},
    "optim._ranks": {"Ranks": ProcessGroup},
}

for old_name, contents in _MOVED.items():
    sys.modules[old_name] = ModuleType(old_name)
    vars(sys.modules[old_name]).update(contents)
