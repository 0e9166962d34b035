"""Alerts: stored changes of state, and the outbox that delivers them."""
