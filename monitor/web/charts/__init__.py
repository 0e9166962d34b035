"""Charts that need no script."""
