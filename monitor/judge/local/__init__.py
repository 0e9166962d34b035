"""Grading by models that run on this machine."""
