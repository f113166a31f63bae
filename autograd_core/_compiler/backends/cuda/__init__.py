"""The CUDA back end: the plan and statements of the C back end, with a thread for each point."""
