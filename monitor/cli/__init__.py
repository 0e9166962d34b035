"""The command line: parse, call, show. Heavy imports wait inside each command."""
