"""The daemon's reports about itself: health, metrics, logs and systemd notifications."""
