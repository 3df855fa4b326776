"""Points, poses, planes, outlines and side walls. Nothing here reads an image or knows a model."""
