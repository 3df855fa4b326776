"""Checking that a detected part has the right shape, and that a frame holds the right parts.

`reference` prepares a model once, and `inspector` runs the steps for each detection. `comparison` sets the measured
edges against the nominal ones, and `deviations` finds where they exceed the tolerance. `defects` classifies those
places with the help of `holes` and `extra_holes`, and `gauges` measures dimensions. `verdict` passes or fails a whole
frame, and is plain Python.

Many lengths here are in cells, the sampling unit that `lineament.edge_network` defines.
"""
