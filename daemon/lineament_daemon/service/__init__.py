"""The daemon's process and its life from start to stop."""
