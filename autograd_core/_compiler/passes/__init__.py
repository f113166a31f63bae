"""The passes in the order they run: `nested` and `simplify`, `fuse`, `schedule`, `plan`."""
