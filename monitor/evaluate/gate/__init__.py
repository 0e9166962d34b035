"""Holds a result to limits and to a baseline."""
