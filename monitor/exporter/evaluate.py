"""Metrics."""

from monitor.exporter.metric import Collector

COLLECTOR = Collector([], lambda ws, now: [])
