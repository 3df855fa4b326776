"""Huet's hierarchy (1999): whole line patterns are ranked against a large library in three levels of rising cost.

Chapter, section and equation numbers refer to the thesis, and so do the terms line pattern, attribute and level.
"""
