"""A station in one file: its library, calibrations and configuration, without its secrets."""
