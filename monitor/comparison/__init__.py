"""Compares the values of a tag on live traffic."""
