"""The control operations, and the socket that they come by."""
