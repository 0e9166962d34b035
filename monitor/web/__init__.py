"""The HTTP interface: parse, call, show."""
