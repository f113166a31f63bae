"""What runs a program: the NumPy interpreter, generated C, or generated CUDA."""
