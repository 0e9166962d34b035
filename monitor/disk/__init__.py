"""How the disk is filling, and which backups there are."""
