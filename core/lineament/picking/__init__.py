"""Deciding where to grip a part, whether the gripper has clearance, and which part to pick first.

`picker` runs the steps for one frame. `grips` lists the equivalent picks of a symmetric part, and `placed_part` and
`clearance` test them against the other parts and the image, and `outline_visibility` tells whether a part lies on
top of unknown things. `order` sorts the detections, and is plain Python.
"""
