"""SciPy's functions with derivatives. Any other name here is SciPy's own."""
