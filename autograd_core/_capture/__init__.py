"""Records the Python values that a function reads from outside its arguments while it runs."""
