"""Views, in-place writes, and the ownership of memory that lets a write avoid a copy."""
