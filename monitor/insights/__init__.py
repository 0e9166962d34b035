"""What to fix first: gaps, documents and comparisons."""
