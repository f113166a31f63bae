"""A traced function as a value, which can be evaluated, transformed, printed and compiled."""
