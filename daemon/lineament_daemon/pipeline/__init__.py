"""The way of a frame through the daemon: queueing, recognition and answering triggers."""
