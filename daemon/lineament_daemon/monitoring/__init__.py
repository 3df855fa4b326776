"""What the daemon tells of itself: health, metrics, logs and systemd notifications."""
