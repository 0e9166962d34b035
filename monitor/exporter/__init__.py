"""What the daemon exports to Prometheus, one file a subject."""
