"""`explain_nan`, and the snapshot of a graph that it shares with drawing and `check_grads`."""
