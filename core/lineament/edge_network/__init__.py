"""A small neural network that finds the edge of a part's top face among its rims, side walls and shadows.

The edge refit and inspection both use it. `sampled_outline` places sample points along a model's outline, `strip`
unrolls the image across each point, `network` and `prediction` turn that strip into probabilities, and `measurement`
derives edge offsets and a pose from them. `sampler` ties these steps to one part in one frame.

A *cell* is the sampling unit: a square of the image whose mean intensity is one input of the network. The caller
chooses its side in pixels, so that the same weights serve parts of any size. Lengths in this package are in cells
unless they are marked as pixels, and an offset along a normal is positive away from the material.
"""
