"""The Lineament daemon, which searches cameras' frames and publishes the results, and its Python client."""
