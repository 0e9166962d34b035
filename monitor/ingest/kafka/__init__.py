"""The Kafka source. The store, and not a consumer group, knows how far each partition is read."""
