"""The ZeroMQ sockets that frames come in by and results go out by."""
