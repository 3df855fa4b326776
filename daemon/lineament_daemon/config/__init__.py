"""The daemon's settings, and how they are read from a file and from command-line options."""
