"""A frame's path through the daemon: queueing, recognition, and answering triggers."""
