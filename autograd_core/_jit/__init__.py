"""`ag.jit`: traces a call, caches its compiled form, and connects that to the caller's data."""
