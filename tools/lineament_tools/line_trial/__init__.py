"""A simulated production line that drives a real daemon through each of its interfaces."""
