"""Fitting the verifier to the hypotheses that the real search produces in simulated scenes."""
