"""`explain_nan`: run a function once, closely watched, and find where inf or NaN began."""

from .explain import explain_nan

__all__ = ["explain_nan"]
