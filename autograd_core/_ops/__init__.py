"""The primitives, by family. Each is one record of its value and all of its rules."""
