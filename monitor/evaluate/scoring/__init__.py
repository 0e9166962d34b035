"""Sets a run against a golden set."""
