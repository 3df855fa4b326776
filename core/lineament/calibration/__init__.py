"""Calibration maps a camera's pixels to millimetres on the work plane.

`board` and `points` fit a `Calibration`, `file` stores it, and `rectifier` defines the plane where parts are matched.
"""
