"""The small tables: labels, incidents, alerts, tokens and jobs."""
