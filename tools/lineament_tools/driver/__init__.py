"""Starting a daemon and feeding it frames, for the demo, benchmarks and replays."""
