"""The ZeroMQ sockets that receive frames and publish results."""
