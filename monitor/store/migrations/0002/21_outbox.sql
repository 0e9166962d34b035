-- An event now enters the outbox as it is raised, so the flag says only that a daemon has seen it.
INSERT INTO outbox (channel, event_id) SELECT name, id FROM alert_channels, alert_events WHERE NOT queued;
ALTER TABLE alert_events RENAME queued TO logged;
