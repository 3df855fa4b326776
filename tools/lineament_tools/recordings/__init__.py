"""Make recordings from the sockets, replay them, and compare their results with new ones."""
