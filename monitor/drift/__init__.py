"""Finds retrieval faults in the logs alone, and explains them as incidents."""
