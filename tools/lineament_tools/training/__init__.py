"""How the weights of `lineament.inspection.reader` are made: `python -m lineament_tools.training`."""
