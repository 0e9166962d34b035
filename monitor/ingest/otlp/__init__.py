"""OpenTelemetry traces: decoded, read by their convention, and assembled into requests."""
