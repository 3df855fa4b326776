"""Recordings: their file format, and the recorder that keeps the last seconds in memory."""
