"""Explains why a part was found or missed. `diagnosis.explain` is the entry point, and `records` holds its result."""
