"""The worker processes, which search the frames of several cameras at once without sharing an interpreter."""
