"""Running ragmon: checks, status, backups and retention."""
