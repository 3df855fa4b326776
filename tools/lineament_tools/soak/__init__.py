"""An endurance test of the real daemon, which injects faults and checks every result against the ground truth."""
