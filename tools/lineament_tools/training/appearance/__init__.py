"""Training of the appearance networks on rendered parts: `python -m lineament_tools.training.appearance`."""
