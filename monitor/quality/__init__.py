"""Ranking metrics, intervals and verdicts: pure functions with no I/O."""
