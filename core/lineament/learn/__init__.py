"""Learns a model from a picture of a part."""
