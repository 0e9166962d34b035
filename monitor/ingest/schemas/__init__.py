"""Kafka records that name their schema in a Schema Registry, turned into JSON."""
