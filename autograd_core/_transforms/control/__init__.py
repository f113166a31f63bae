"""Loops, branches and checkpoints: what users call, and the primitives that those record."""
