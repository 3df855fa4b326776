"""Where the top face of a part ends, among its rims, side walls and shadows. Appeals and inspection both ask this.

A `gaze` unrolls a `strip` along the `trail` of a model's `course`, the `reader` gives the `network`'s `odds` for it,
and a `sight` holds what follows from them.
"""
