"""`fixed_point` and `root`, differentiated by the implicit function theorem."""
