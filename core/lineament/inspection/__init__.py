"""Whether a part that was found has the right shape, and whether a frame holds the right parts.

`criteria` and `verdict` are plain Python. `reference` prepares a model once, and `inspector` compares frames with it:
a `survey` unrolls a `strip` along the `course` for the `reader`, and `deviations`, `holes` and `spots` name defects.
"""
