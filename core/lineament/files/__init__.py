"""Readers of users' files: pictures, CAD drawings and tables of calibration points."""
