"""NumPy, with the idioms that it gives no hook for."""
