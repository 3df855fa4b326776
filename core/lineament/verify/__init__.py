"""From proposals to detections: gradient check, refinement, verification and non-maximum suppression."""
