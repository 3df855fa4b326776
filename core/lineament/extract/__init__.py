"""Feature extraction from a frame: its pyramid, edges, contours, flat regions, line segments and descriptors."""
