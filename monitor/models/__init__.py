"""Local models, from the extra `models`."""
