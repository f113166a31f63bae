"""The passes in the order they run: `simplify`, `fuse`, `schedule` and `plan`."""
