"""The C back end: source for this program's exact shapes, built for this processor."""
