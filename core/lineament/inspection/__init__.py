"""Whether a part that was found has the right shape, and whether a frame holds the right parts.

`criteria` and `verdict` are plain Python. `reference` prepares a model once, and `inspector` compares frames with it:
a `survey` sets the edges that were read beside the nominal ones, and `deviations`, `holes` and `face` name defects.
"""
