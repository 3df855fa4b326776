"""Finds the part-sized objects that no detection explains."""
