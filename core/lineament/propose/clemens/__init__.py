"""The three algorithms of Clemens's thesis (1986), which find one model at a time by features of its contours.

They find a model although most of it is occluded. Section numbers refer to the thesis, and so do the terms
orientation graph, tip, peak, valley, seed, extended match, neck-and-neck search and helix. A hypothesis here is, as
in the thesis, a set of matches with their pose. It reaches the verifier as a proposal.
"""
