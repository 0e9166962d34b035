"""The files that golden sets and runs come in."""
