from ..compiler.conftest import backend  # noqa: F401
