"""How the weights of `lineament.edge_network.network` are made: `python -m lineament_tools.training`."""
