"""Built-in parts, and simulated camera images of them with exact ground truth. Equal seeds give equal images."""

from lineament_tools.simulation.camera import CLEAN, Look, Placed, photograph, teach_picture
from lineament_tools.simulation.scenes import Scene, belt, pile, scene_of, separate
from lineament_tools.simulation.shapes import Part, bar, disc, nut, part, parts, plain_parts, washer

__all__ = [
    "CLEAN",
    "Look",
    "Part",
    "Placed",
    "Scene",
    "bar",
    "belt",
    "disc",
    "nut",
    "part",
    "parts",
    "photograph",
    "pile",
    "plain_parts",
    "scene_of",
    "separate",
    "teach_picture",
    "washer",
]
