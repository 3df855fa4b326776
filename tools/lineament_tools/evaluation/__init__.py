"""Measuring a library on labelled pictures, and the report for its acceptance."""
