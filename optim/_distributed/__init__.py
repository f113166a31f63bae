"""Training on several processes through MPI. `ProcessGroup`, in `group.py`, is the interface."""
