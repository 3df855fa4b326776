"""The daemon's process, from its start to its stop."""
