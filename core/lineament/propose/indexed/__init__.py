"""The default method: local features are looked up in an index of the whole library, and vote for poses."""
