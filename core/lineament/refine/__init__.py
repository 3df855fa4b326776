"""Pose refinement: find the frame's edge along each model normal, and move the pose onto those edges."""
