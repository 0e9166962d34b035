"""Pages for the person on call."""
