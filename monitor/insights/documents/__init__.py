"""Which source documents need attention."""
