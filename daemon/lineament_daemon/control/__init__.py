"""The control operations, and the ZeroMQ socket that receives their requests."""
