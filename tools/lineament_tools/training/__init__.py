"""How the weights of `lineament.reading.network` are made: `python -m lineament_tools.training`."""
