"""Weight files, checkpoints and export to C. Old pickles look up the names below here."""

from .weights import load, save

__all__ = ["load", "save"]
