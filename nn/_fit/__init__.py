"""`fit`, and the restarts and cross-validation built on it. Start reading at `loop.py`."""
