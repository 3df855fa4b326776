"""The frame sources of `lineament camera`: devices, network streams, videos and folders."""
