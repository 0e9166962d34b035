"""Sources of log records, all feeding one validate-and-append path."""
