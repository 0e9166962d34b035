"""From alarms to incidents: evidence, wording, grouping and messages."""
