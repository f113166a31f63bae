"""The passes in the order they run: `simplify` and `nested`, `fuse`, `schedule`, `plan`."""
